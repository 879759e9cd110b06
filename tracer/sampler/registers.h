/* The user registers in a sample. This is the sampler's only architecture-specific code. */
#pragma once

#include <libunwind.h>

/*
 * The kernel stores the registers of REGISTER_MASK in the order of its bits. REGISTER_NUMBERS has
 * libunwind's number for each, in that order; the *_SLOT values are positions in it. SAVED_NUMBERS
 * are those that a function keeps for its caller.
 */
#if defined(__x86_64__)

#define REGISTER_MASK 0xff01ffULL /* leaves out the flags and the segment registers */
#define REGISTER_COUNT 17
#define REGISTER_NUMBERS                                                                           \
    UNW_X86_64_RAX, UNW_X86_64_RBX, UNW_X86_64_RCX, UNW_X86_64_RDX, UNW_X86_64_RSI,                \
        UNW_X86_64_RDI, UNW_X86_64_RBP, UNW_X86_64_RSP, UNW_X86_64_RIP, UNW_X86_64_R8,             \
        UNW_X86_64_R9, UNW_X86_64_R10, UNW_X86_64_R11, UNW_X86_64_R12, UNW_X86_64_R13,             \
        UNW_X86_64_R14, UNW_X86_64_R15
#define SAVED_NUMBERS                                                                              \
    UNW_X86_64_RBX, UNW_X86_64_RBP, UNW_X86_64_R12, UNW_X86_64_R13, UNW_X86_64_R14, UNW_X86_64_R15
#define ARGUMENT_SLOT 5 /* the first of a system call */
#define FP_SLOT 6
#define SP_SLOT 7
#define IP_SLOT 8
#define CODE_ADDRESS_MASK (~0ULL)

#elif defined(__aarch64__)

#define REGISTER_MASK 0x1ffffffffULL
#define REGISTER_COUNT 33
#define REGISTER_NUMBERS                                                                           \
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,  \
        26, 27, 28, UNW_AARCH64_X29, UNW_AARCH64_X30, UNW_AARCH64_SP, UNW_AARCH64_PC
#define SAVED_NUMBERS 19, 20, 21, 22, 23, 24, 25, 26, 27, 28
#define ARGUMENT_SLOT 0
#define FP_SLOT 29
#define SP_SLOT 31
#define IP_SLOT 32
/* Pointer authentication signs a return address in its top bits. */
#define CODE_ADDRESS_MASK ((1ULL << 48) - 1)

#else
#error "the sampler knows x86-64 and arm64"
#endif
