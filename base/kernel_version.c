#include "base/kernel_version.h"

#include <stdlib.h>
#include <sys/utsname.h>

long kernel_version(void)
{
    struct utsname system;
    char *rest;
    long major;

    if (uname(&system) != 0)
        return 0;
    major = strtol(system.release, &rest, 10);
    return major * 100 + (*rest ? strtol(rest + 1, NULL, 10) : 0);
}
