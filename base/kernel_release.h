/* The running kernel's version, for behaviour that no probe can find. */
#pragma once

#include <stdlib.h>
#include <sys/utsname.h>

/* 601 for Linux 6.1. */
static inline long kernel_release(void)
{
    struct utsname system = {0};
    char *rest;
    long major;

    uname(&system);
    major = strtol(system.release, &rest, 10);
    return major * 100 + (*rest ? strtol(rest + 1, NULL, 10) : 0);
}
