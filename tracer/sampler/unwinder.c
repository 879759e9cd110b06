/*
 * libunwind caches rules by instruction address, but two backends may have different libraries at
 * one address. So it never sees a real one: each module gets a base of its own in a made-up address
 * space, and the instruction pointer is moved there before every step. One cache then serves all
 * processes, and never has to be flushed.
 */
#include "tracer/sampler/unwinder.h"

#include <string.h>

#include "tracer/sampler/registers.h"

#define FIRST_BASE (1ULL << 60) /* above every user address, so that stacks are told apart */
#define CACHED_RULES 8192
#define RED_ZONE_BYTES 128
/* The rules are programs from a file that we do not trust, and can loop. */
#define MAX_READS 200000

/* Exported for remote unwinders, yet declared in no installed header. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                        unw_proc_info_t *info, int need_unwind_info, void *context);

struct unwinder {
    unw_addr_space_t space;
};

struct walk {
    const struct raw_sample *sample; /* NULL when only the rules are read */
    struct module *module;           /* of the frame at hand */
    unsigned reads;
};

static uint64_t base_of(const struct module *module)
{
    return FIRST_BASE + module->number * MODULE_SPAN;
}

static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
                          int need_unwind_info, void *context)
{
    const struct walk *walk = context;
    const struct frame_index *index = module_frame_index(walk->module);
    uint64_t base = base_of(walk->module);

    if (!index || ip - base >= MODULE_SPAN)
        return -UNW_ENOINFO;
    unw_dyn_info_t table = {
        .start_ip = base,
        .end_ip = base + MODULE_SPAN,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti.segbase = base + index->header_address,
        .u.rti.table_data = base + index->table_address,
        .u.rti.table_len = index->table_bytes / sizeof(unw_word_t),
    };
    return search_unwind_table(space, ip, &table, info, need_unwind_info, context);
}

/* libunwind frees what its own search allocated. */
static void put_unwind_info(G_GNUC_UNUSED unw_addr_space_t space,
                            G_GNUC_UNUSED unw_proc_info_t *info, G_GNUC_UNUSED void *context)
{
}

static int get_dyn_info_list_addr(G_GNUC_UNUSED unw_addr_space_t space,
                                  G_GNUC_UNUSED unw_word_t *address, G_GNUC_UNUSED void *context)
{
    return -UNW_ENOINFO;
}

static bool read_stack(const struct raw_sample *sample, uint64_t address, uint64_t *word)
{
    uint64_t top = sample->registers[SP_SLOT];

    /*
     * In an epilogue the rules still point to the slots of registers that have been popped, which
     * the copy lacks. Only the frame pointer matters further out, and it has its value back.
     */
    if (address < top && top - address <= RED_ZONE_BYTES) {
        *word = sample->registers[FP_SLOT];
        return true;
    }
    if (sample->stack_bytes < sizeof(*word) || address - top > sample->stack_bytes - sizeof(*word))
        return false;
    memcpy(word, sample->stack + (address - top), sizeof(*word));
    return true;
}

/* Writes come only from moving the instruction pointer, of which the cursor has its own copy. */
static int access_mem(G_GNUC_UNUSED unw_addr_space_t space, unw_word_t address, unw_word_t *word,
                      int write, void *context)
{
    struct walk *walk = context;
    uint64_t in_module = address - base_of(walk->module);

    if (write)
        return 0;
    if (++walk->reads > MAX_READS)
        return -UNW_EINVAL;
    if (in_module >= MODULE_SPAN)
        return walk->sample && read_stack(walk->sample, address, word) ? 0 : -UNW_EINVAL;
    /* Unreadable code would be taken for a wild jump, and the frame pointer left untried. */
    if (!module_elf(walk->module)) {
        *word = 0;
        return 0;
    }
    return module_read(walk->module, in_module, word) ? 0 : -UNW_EINVAL;
}

static int access_reg(G_GNUC_UNUSED unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                      int write, void *context)
{
    static const unw_regnum_t numbers[REGISTER_COUNT] = {REGISTER_NUMBERS};
    const struct walk *walk = context;

    if (write)
        return 0;
    for (unsigned slot = 0; walk->sample && slot < REGISTER_COUNT; slot++) {
        if (numbers[slot] == number) {
            *value = walk->sample->registers[slot];
            return 0;
        }
    }
    return -UNW_EBADREG;
}

static int access_fpreg(G_GNUC_UNUSED unw_addr_space_t space, G_GNUC_UNUSED unw_regnum_t number,
                        G_GNUC_UNUSED unw_fpreg_t *value, G_GNUC_UNUSED int write,
                        G_GNUC_UNUSED void *context)
{
    return -UNW_EBADREG;
}

struct unwinder *unwinder_new(void)
{
    unw_accessors_t accessors = {
        .find_proc_info = find_proc_info,
        .put_unwind_info = put_unwind_info,
        .get_dyn_info_list_addr = get_dyn_info_list_addr,
        .access_mem = access_mem,
        .access_reg = access_reg,
        .access_fpreg = access_fpreg,
    };
    struct unwinder *unwinder = g_new(struct unwinder, 1);

    unwinder->space = unw_create_addr_space(&accessors, 0);
    if (!unwinder->space)
        g_error("out of memory for the unwinder");
    unw_set_caching_policy(unwinder->space, UNW_CACHE_GLOBAL);
    unw_set_cache_size(unwinder->space, CACHED_RULES, 0);
    return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    unw_destroy_addr_space(unwinder->space);
    g_free(unwinder);
}

/*
 * Moves from the frame at `location` to its caller. On both sides of the call, *returns says
 * whether the instruction pointer is a return address, one past the location that it stands for;
 * in the innermost frame and in one that a signal interrupted, it is the location itself.
 */
static bool step(unw_cursor_t *cursor, struct walk *walk, struct location location, bool *returns)
{
    uint64_t address = location.address == NO_ADDRESS ? MODULE_SPAN / 2 : location.address;

    walk->module = location.module;
    if (unw_set_reg(cursor, UNW_REG_IP, base_of(location.module) + address + *returns) < 0)
        return false;
    bool signalled = !SIGNAL_FRAME_KNOWN_AFTER_STEP && unw_is_signal_frame(cursor) > 0;
    if (unw_step(cursor) <= 0)
        return false;
    if (SIGNAL_FRAME_KNOWN_AFTER_STEP)
        signalled = unw_is_signal_frame(cursor) > 0;
    *returns = !signalled;
    return true;
}

unsigned unwinder_walk(struct unwinder *unwinder, const struct code_map *map,
                       const struct raw_sample *sample, struct location *locations,
                       unsigned capacity)
{
    if (!sample->registers || !code_map_locate(map, sample->registers[IP_SLOT], &locations[0]))
        return 0;

    struct walk walk = {.sample = sample, .module = locations[0].module};
    unw_cursor_t cursor;
    unw_word_t ip;
    bool returns = false;
    unsigned depth = 1;

    if (unw_init_remote(&cursor, unwinder->space, &walk) < 0)
        return depth;
    while (depth < capacity && step(&cursor, &walk, locations[depth - 1], &returns) &&
           unw_get_reg(&cursor, UNW_REG_IP, &ip) == 0 &&
           code_map_locate(map, (ip & CODE_ADDRESS_MASK) - returns, &locations[depth]))
        depth++;
    return depth;
}

uint64_t unwinder_function_start(struct unwinder *unwinder, struct location location)
{
    struct walk walk = {.module = location.module};
    uint64_t base = base_of(location.module);
    unw_proc_info_t info = {0};

    if (location.address == NO_ADDRESS ||
        find_proc_info(unwinder->space, base + location.address, &info, false, &walk) < 0)
        return NO_ADDRESS;
    return info.start_ip - base;
}
