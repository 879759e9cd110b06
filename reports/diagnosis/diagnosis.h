/* Everything that is concluded from a recording, for any format to print. */
#pragma once

#include "reports/diagnosis/advice.h"
#include "reports/diagnosis/cautions.h"
#include "reports/diagnosis/evidence.h"
#include "reports/diagnosis/tail.h"
#include "reports/diagnosis/timeline.h"

struct diagnosis {
    struct verdict verdict;
    GArray *cautions; /* of struct caution */
    bool conclusive;  /* else there is no advice */
    GArray *advice;   /* of struct what_if */
    struct tail tail;
    struct timeline timeline;
};

struct diagnosis diagnose(const struct recording *recording);
void diagnosis_clear(struct diagnosis *diagnosis);
