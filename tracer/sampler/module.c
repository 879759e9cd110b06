#include "tracer/sampler/module.h"

#include <dwarf.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

#define BLOCK_BYTES 4096
#define MAX_BLOCKS 8192
#define MAX_SEGMENTS 32

/* The file is read and never mapped: its owner could cut it short, and we would die of SIGBUS. */
struct module_image {
    Elf *elf;
    GElf_Phdr segments[MAX_SEGMENTS];
    unsigned segment_count;
    struct frame_index index;
    GHashTable *blocks; /* block number -> bytes */
    const uint8_t *last_block;
    uint64_t last_block_number;
};

struct module *module_new(const char *path, unsigned number, int fd, int root_fd)
{
    struct module *module = g_new(struct module, 1);

    *module =
        (struct module){.path = g_strdup(path), .number = number, .fd = fd, .root_fd = root_fd};
    return module;
}

void module_free(struct module *module)
{
    if (!module)
        return;
    if (module->image) {
        elf_end(module->image->elf);
        g_hash_table_destroy(module->image->blocks);
        g_free(module->image);
    }
    if (module->fd >= 0)
        close(module->fd);
    g_free(module->path);
    g_free(module);
}

/* A block runs a word into the next, so that no read spans two. Past the file's end it is zero. */
static const uint8_t *block_at(struct module *module, uint64_t number)
{
    struct module_image *image = module->image;

    if (image->last_block && image->last_block_number == number)
        return image->last_block;
    uint8_t *block = g_hash_table_lookup(image->blocks, GSIZE_TO_POINTER(number));
    if (!block) {
        size_t bytes = BLOCK_BYTES + sizeof(uint64_t);
        block = g_malloc0(bytes);
        if (pread(module->fd, block, bytes, (off_t)(number * BLOCK_BYTES)) <= 0) {
            g_free(block);
            return NULL;
        }
        if (g_hash_table_size(image->blocks) == MAX_BLOCKS)
            g_hash_table_remove_all(image->blocks);
        g_hash_table_insert(image->blocks, GSIZE_TO_POINTER(number), block);
    }
    image->last_block = block;
    image->last_block_number = number;
    return block;
}

static bool read_offset(struct module *module, uint64_t offset, void *out, size_t bytes)
{
    const uint8_t *block = block_at(module, offset / BLOCK_BYTES);

    if (block)
        memcpy(out, block + offset % BLOCK_BYTES, bytes);
    return block != NULL;
}

/* Takes the one encoding that linkers write and that libunwind can search. */
static void read_frame_index(struct module *module, const GElf_Phdr *segment)
{
    struct {
        uint8_t version, pointer_encoding, count_encoding, table_encoding;
        int32_t frames;
    } header;
    uint32_t count;

    if (!read_offset(module, segment->p_offset, &header, sizeof(header)) ||
        !read_offset(module, segment->p_offset + sizeof(header), &count, sizeof(count)))
        return;
    if (header.version != 1 || header.pointer_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4) ||
        header.count_encoding != DW_EH_PE_udata4 ||
        header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return;
    module->image->index = (struct frame_index){
        .header_address = segment->p_vaddr,
        .table_address = segment->p_vaddr + sizeof(header) + sizeof(count),
        .table_bytes = (uint64_t)count * 2 * sizeof(int32_t),
    };
}

static void read_segments(struct module *module)
{
    struct module_image *image = module->image;
    GElf_Phdr segment;

    for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(image->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD)
            image->segments[image->segment_count++] = segment;
        else if (segment.p_type == PT_GNU_EH_FRAME)
            read_frame_index(module, &segment);
    }
}

static struct module_image *image_of(struct module *module)
{
    if (module->image)
        return module->image;
    module->image = g_new0(struct module_image, 1);
    module->image->blocks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    elf_version(EV_CURRENT);

    Elf *elf = module->fd < 0 ? NULL : elf_begin(module->fd, ELF_C_READ, NULL);
    if (elf && gelf_getclass(elf) == ELFCLASS64) {
        module->image->elf = elf;
        read_segments(module);
    } else {
        elf_end(elf);
    }
    return module->image;
}

Elf *module_elf(struct module *module)
{
    return image_of(module)->elf;
}

bool module_code_address(struct module *module, uint64_t offset, uint64_t *address)
{
    const struct module_image *image = image_of(module);

    for (unsigned i = 0; i < image->segment_count; i++) {
        const GElf_Phdr *segment = &image->segments[i];
        if ((segment->p_flags & PF_X) && offset - segment->p_offset < segment->p_filesz) {
            *address = segment->p_vaddr + (offset - segment->p_offset);
            return *address < MODULE_SPAN;
        }
    }
    return false;
}

bool module_read(struct module *module, uint64_t address, uint64_t *word)
{
    const struct module_image *image = image_of(module);

    for (unsigned i = 0; i < image->segment_count; i++) {
        const GElf_Phdr *segment = &image->segments[i];
        if (address - segment->p_vaddr < segment->p_filesz)
            return read_offset(module, segment->p_offset + (address - segment->p_vaddr), word,
                               sizeof(*word));
    }
    return false;
}

const struct frame_index *module_frame_index(struct module *module)
{
    const struct module_image *image = image_of(module);

    return image->index.table_bytes > 0 ? &image->index : NULL;
}
