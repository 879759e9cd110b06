#include "recording/wall_clock.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

/* NTP slews both clocks alike, so they drift apart only when the wall clock is stepped. */
#define MIN_STEP_NS ((int64_t)(50 * NS_PER_MS))
#define SECOND_NS ((int64_t)NS_PER_S)

#define READING_AT(clock, i) g_array_index((clock)->readings, struct clock_reading, i)

struct wall_clock wall_clock_new(void)
{
    return (struct wall_clock){.readings = g_array_new(false, false, sizeof(struct clock_reading))};
}

void wall_clock_clear(struct wall_clock *clock)
{
    g_clear_pointer(&clock->readings, g_array_unref);
}

static struct clock_reading in_local_zone(struct clock_reading reading)
{
    struct tm local;

    tzset();
    if (localtime_r(&(time_t){reading.unix_ns / SECOND_NS}, &local)) {
        reading.utc_offset_s = (int)local.tm_gmtoff;
        reading.zone = g_intern_string(local.tm_zone);
    }
    return reading;
}

struct clock_reading clock_reading_now(void)
{
    uint64_t unix_ns, now_ns = clock_now_with_unix_ns(&unix_ns);

    return in_local_zone((struct clock_reading){(int64_t)now_ns, (int64_t)unix_ns, 0, "UTC"});
}

bool wall_clock_add(struct wall_clock *clock, struct clock_reading reading)
{
    if (wall_clock_is_known(clock)) {
        struct clock_reading predicted = wall_clock_recorded_at(clock, reading.at_ns);

        if (clock->readings->len >= MAX_CLOCK_READINGS ||
            (llabs(predicted.unix_ns - reading.unix_ns) < MIN_STEP_NS &&
             predicted.utc_offset_s == reading.utc_offset_s && predicted.zone == reading.zone))
            return false;
    }
    g_array_append_val(clock->readings, reading);
    return true;
}

struct clock_reading wall_clock_recorded_at(const struct wall_clock *clock, int64_t at_ns)
{
    guint low = 0, high = clock->readings->len;
    struct clock_reading reading;

    while (high - low > 1) {
        guint middle = (low + high) / 2;

        *(READING_AT(clock, middle).at_ns <= at_ns ? &low : &high) = middle;
    }
    reading = READING_AT(clock, low);
    reading.unix_ns += at_ns - reading.at_ns;
    reading.at_ns = at_ns;
    return reading;
}

struct clock_reading wall_clock_at(const struct wall_clock *clock, int64_t at_ns)
{
    struct clock_reading reading = wall_clock_recorded_at(clock, at_ns);

    return getenv("TZ") ? in_local_zone(reading) : reading;
}

struct time_text wall_clock_format(const struct wall_clock *clock, int64_t at_ns,
                                   enum time_style style)
{
    struct time_text made = {""};
    struct clock_reading reading;
    struct tm civil;
    size_t length;
    int offset_min;

    if (!wall_clock_is_known(clock))
        return made;
    reading = wall_clock_at(clock, at_ns);
    offset_min = abs(reading.utc_offset_s) / 60;
    gmtime_r(&(time_t){reading.unix_ns / SECOND_NS + reading.utc_offset_s}, &civil);
    length = strftime(made.text, sizeof made.text,
                      style == TIME_ISO_8601    ? "%FT%T"
                      : style == TIME_WITH_ZONE ? "%T"
                                                : "%F %T",
                      &civil);
    if (style == TIME_ISO_8601) {
        g_snprintf(made.text + length, sizeof made.text - length, ".%06d%c%02d:%02d",
                   (int)(reading.unix_ns % SECOND_NS / 1000), reading.utc_offset_s < 0 ? '-' : '+',
                   offset_min / 60, offset_min % 60);
        return made;
    }
    if (!clock->is_approximate && style != TIME_TO_THE_SECOND)
        length += g_snprintf(made.text + length, sizeof made.text - length, ".%d",
                             (int)(reading.unix_ns % SECOND_NS / (SECOND_NS / 10)));
    g_snprintf(made.text + length, sizeof made.text - length, " %s", reading.zone);
    return made;
}

char *wall_clock_format_range(const struct wall_clock *clock, int64_t start_ns, int64_t end_ns)
{
    struct time_text start = wall_clock_format(clock, start_ns, TIME_WITH_DATE);
    struct time_text end = wall_clock_format(clock, end_ns, TIME_WITH_DATE);
    size_t date_bytes = strlen("2026-12-26 ");
    char *start_zone = strrchr(start.text, ' '), *end_zone = strrchr(end.text, ' ');
    bool is_same_day = strncmp(start.text, end.text, date_bytes) == 0;

    if (!start_zone || !end_zone)
        return g_strdup("an unknown time");
    if (strcmp(start_zone, end_zone) == 0)
        *start_zone = '\0';
    return g_strdup_printf("%s%s to %s", clock->is_approximate ? "about " : "", start.text,
                           end.text + (is_same_day ? date_bytes : 0));
}
