/* The running kernel's version, for behaviour that cannot be probed. */
#pragma once

/* 612 for Linux 6.12; zero if unknown. */
long kernel_version(void);
