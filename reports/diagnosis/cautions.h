/* What a reader must know before trusting the verdict, or the server. */
#pragma once

#include "profile/recording.h"

struct caution {
    const char *name; /* for scripts: "too_short" */
    char *text;
    bool inconclusive; /* nothing should be predicted from this recording */
};

/* Of struct caution. The array owns the texts. */
GArray *cautions_of(const struct recording *recording);
GArray *cautions_new(void);

bool cautions_have(const GArray *cautions, const char *name);
