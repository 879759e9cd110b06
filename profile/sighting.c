#include "profile/sighting.h"

#include <string.h>

#include "profile/acceptance.h"
#include "profile/phase.h"
#include "profile/statement_text.h"
#include "tracer/calls.h"

static const struct wait *find_wait(const struct process_facts *facts, uint32_t id)
{
    return id ? classify_interned_wait(facts->wait_name(facts->server, id)) : NULL;
}

static struct statement *statement_of(struct aggregates *aggregates, const struct poll_event *poll)
{
    struct statement *statement;

    if (!poll->activity || !*poll->activity)
        return NULL;
    statement = statement_of_activity(aggregates, poll->activity, strlen(poll->activity),
                                      &poll->event.state);
    if (poll->event.state.is_executing)
        statement_seen_executing(statement);
    return statement;
}

static enum row row_of_wait(const struct call_facts *call)
{
    return call->wait->for_client && call->in_transaction ? ROW_CLIENT : call->wait->row;
}

/* Outside a statement and a wait, nearly all of a backend's time in the kernel is on its socket. */
static enum row row_while_running(const struct call_facts *call)
{
    const struct backend_state *state = &call->event->state;

    if (call->wait)
        return call->wait->row != ROW_NONE &&
                       (call->wait->for_client || WAIT_CLASS(state->wait_event) == WAIT_CLASS_IO)
                   ? row_of_wait(call)
                   : ROW_CPU;
    return state->client_fd >= 0 && !(state->flags & STATE_IN_QUERY) ? ROW_NETWORK : ROW_CPU;
}

/* The call is read after the wait event, and may be a later one. It matters only for a write. */
static enum row row_while_asleep(const struct call_facts *call)
{
    if (call->wait && call->wait->row != ROW_NONE &&
        (call->wait->decides || call_kind_of(call->event->nr) != CALL_WRITE))
        return row_of_wait(call);
    return classify_call(call);
}

/* PostgreSQL sleeps in these calls only at a wait event, which alone gives their row. */
static bool is_wait_call(int nr)
{
    return call_kind_of(nr) == CALL_POLL || nr == SYS_futex;
}

static bool is_torn(const struct call_facts *call)
{
    return call->knows_waits && !call->wait && is_wait_call(call->event->nr);
}

static enum activity_class activity_of(const struct poll_event *poll)
{
    const uint32_t sync_bytes = 5;
    uint32_t wait_event = poll->event.state.wait_event;

    /* It can work in another state too, as for a large object, and some of that is counted. */
    if (!poll->is_active)
        return !wait_event || WAIT_CLASS(wait_event) == WAIT_CLASS_CLIENT ? ACTIVITY_IDLE
                                                                          : ACTIVITY_UNSURE;
    return poll->event.state.unread_bytes > sync_bytes ? ACTIVITY_UNSURE : ACTIVITY_COUNTED;
}

bool sighting_of(struct aggregates *aggregates, const struct process_facts *facts,
                 struct descriptors *descriptors, const struct poll_event *poll,
                 struct sighting *sighting)
{
    const struct event *event = &poll->event;
    struct call_facts call = {.event = event,
                              .wait = find_wait(facts, event->state.wait_event),
                              .knows_waits = facts->knows_waits,
                              .in_transaction = event->state.flags & STATE_IN_TRANSACTION};

    if (descriptors && event->nr != NO_CALL)
        call.descriptor = descriptors_of_call(descriptors, event);
    *sighting = (struct sighting){
        .is_running = event->nr == NO_CALL,
        .detail = call.wait ? call.wait->name : NULL,
        .statement = facts->helper_type ? NULL : statement_of(aggregates, poll),
        .weight_ns = poll->weight_ns,
        .activity = activity_of(poll),
    };
    if (facts->helper_type && !sighting->is_running && classify_helper_is_idle(&call))
        sighting->row = ROW_IDLE;
    else if (event->state.flags & (STATE_EXITING | (facts->helper_type ? 0 : STATE_STARTING)))
        sighting->row = ROW_CONNECT;
    else if (sighting->is_running)
        sighting->row = row_while_running(&call);
    else if (is_torn(&call))
        return false;
    else
        sighting->row = row_while_asleep(&call);
    if (sighting->row == ROW_CPU)
        sighting->detail = NULL;
    else if (sighting->row == ROW_OTHER && !sighting->detail)
        sighting->detail = call_name(event->nr);
    return true;
}

struct sighting sighting_of_sample(const struct sample *sample, struct descriptors *descriptors,
                                   int client_fd, const struct sighting *client_wait)
{
    struct event event = {
        .nr = sample->call.nr, .args[0] = sample->call.argument, .state.client_fd = client_fd};
    bool is_idle = stack_is_between_statements(sample->frames, sample->depth);
    struct sighting sighting = {true, ROW_CPU, .weight_ns = 1,
                                .activity = is_idle ? ACTIVITY_IDLE : ACTIVITY_COUNTED};

    if (is_wait_call(event.nr) && is_idle && client_wait->detail) {
        sighting.row = client_wait->row;
        sighting.detail = client_wait->detail;
    } else if (event.nr != NO_CALL && !is_wait_call(event.nr)) {
        sighting.row = classify_call(&(struct call_facts){
            .event = &event, .descriptor = descriptors_of_call(descriptors, &event)});
        sighting.detail = sighting.row == ROW_OTHER ? call_name(event.nr) : NULL;
    }
    return sighting;
}

void sighting_add_sleep(const struct sighting *sighting, struct tally *tally, uint64_t ns)
{
    tally->row_ns[sighting->row] += ns;
    tally->blocked_ns[sighting->row] += ns;
    if (sighting->detail)
        tally_item(tally, ITEM_WAIT, sighting->detail, sighting->row)->ns += ns;
}
