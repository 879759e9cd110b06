/*
 * cpu_burner WORK MILLISECONDS: spends that much CPU time in a known place, for the sampler's
 * tests. It writes a byte when it is ready and starts when its input ends.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define BARE __attribute__((noinline))
#else
#define BARE                                                                                       \
    __attribute__((noipa, optimize("O2", "omit-frame-pointer", "no-optimize-sibling-calls")))
#endif

/* The linker lays out these sections in the order of their names. */
#define PLACED(order) __attribute__((section(".text.sorted." order)))

static volatile uint64_t sink;

BARE PLACED("2") static void spin(unsigned rounds)
{
    uint64_t value = sink;

    while (rounds--)
        value = value * 6364136223846793005ULL + 1;
    sink = value;
}

/* The neighbour before spin. Taking a name from libc gets it exported without a linker option. */
BARE PLACED("1") long gethostid(void)
{
    return (long)sink;
}

BARE static void seventy(unsigned rounds)
{
    spin(7 * rounds);
    sink++;
}

BARE static void thirty(unsigned rounds)
{
    spin(3 * rounds);
    sink++;
}

/* The rounds vary, so that the two cannot fall into step with the sampling period. */
BARE static void split(void)
{
    unsigned rounds = 20000 + (sink >> 50);

    seventy(rounds);
    thirty(rounds);
    sink++;
}

BARE static void call_library(void)
{
    static unsigned long (*checksum)(unsigned long, const void *, size_t);
    static char bytes[1 << 20];

    if (!checksum) {
        void *library = dlopen("libz.so.1", RTLD_NOW);
        checksum = library ? dlsym(library, "adler32_z") : NULL;
    }
    if (!checksum)
        exit(1);
    sink = checksum(1, bytes, sizeof(bytes));
}

BARE static void on_signal(int number)
{
    spin(1000000);
    sink += number;
}

BARE static void take_signal(void)
{
    (void)sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sink += raise(SIGUSR1);
}

BARE static void read_clock(void)
{
    struct timespec now;

    for (int i = 0; i < 10000; i++)
        sink += clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

BARE static void call_kernel(void)
{
    static char bytes[1 << 20];
    int fd = open("/dev/urandom", O_RDONLY);

    sink += read(fd, bytes, sizeof(bytes));
    close(fd);
}

static const struct {
    const char *name;
    void (*run)(void);
} works[] = {
    {"split", split},      {"library", call_library}, {"signal", take_signal},
    {"clock", read_clock}, {"kernel", call_kernel},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 3 && i < sizeof(works) / sizeof(works[0]); i++) {
        char byte = '\n';

        if (strcmp(argv[1], works[i].name) != 0)
            continue;
        if (write(STDOUT_FILENO, &byte, 1) != 1 || read(STDIN_FILENO, &byte, 1) != 0)
            return 1;
        clock_t end = clock() + strtol(argv[2], NULL, 10) * (CLOCKS_PER_SEC / 1000);
        while (clock() < end)
            works[i].run();
        _exit(0); /* a sanitizer's work at exit would be sampled too */
    }
    (void)fputs("usage: cpu_burner split|library|signal|clock|kernel MILLISECONDS\n", stderr);
    return 2;
}
