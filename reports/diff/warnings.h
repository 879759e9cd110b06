/* What a reader must know before trusting a comparison. */
#pragma once

#include "reports/diff/diff.h"

/* Of struct caution: each side's own, then those of the pair. It needs the measure and differences.
 */
GArray *warnings_of(const struct diff *diff);
