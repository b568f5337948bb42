// libascendcl.so: streams and events.
#include <acl/acl.h>

#include <cmath>

#include "call.h"
#include "capture.h"
#include "settings.h"

using namespace standin;

namespace {

struct Event {
    uint32_t flags;
    bool capturable;          // made by the Ex call
    Handle stream = nullptr;  // null until it is recorded
    double time_us = 0;
    Handle model = nullptr;  // if its last record was captured
};

Handles<Event>& events() {
    static auto& table = *new Handles<Event>("events", "bad_event", kRtInvalidParam);
    return table;
}

Event& event_at(Handle handle) { return events().at(handle, "the event"); }

bool is_capturing(const Event& event) {
    Model* model = event.model ? models().find(event.model) : nullptr;
    return model && model->capturing;
}

// The event, for a call that asks about its progress.
Event& uncaptured_event(Handle handle) {
    Event& event = event_at(handle);
    if (is_capturing(event)) throw Failure{kRtEventCaptured, "The event was recorded in a capture."};
    return event;
}

// The record orders streams within the model, and gives the host no timestamp.
void capture_record(Event& event, Handle model) {
    if (!event.capturable) throw Failure{kRtUnsupported, "Only aclrtCreateEventExWithFlag makes events for a capture."};
    if (event.flags & ACL_EVENT_SYNC) event.model = model;
}

void create_stream(aclrtStream* stream) { required(stream) = streams().add({&current_device()}); }

Stream destroy_stream(Handle handle) {
    not_capturing(streams().at(handle, "the stream"));
    return streams().take(handle, "the stream");
}

void create_event(aclrtEvent* event, uint32_t flags, bool capturable = false) {
    current_device();
    if (events().size() >= settings().max_events)
        reject(kRtNoEvents, "too_many_events", "the device has only " + std::to_string(events().size()) + " events");
    required(event) = events().add({flags, capturable});
}

// A timeout of 0 or less means none.
void synchronize(Call& call, double end_us, int32_t timeout_ms) {
    double limit_us = timeout_ms > 0 ? call.entry_us + timeout_ms * 1e3 : INFINITY;
    call.return_us = std::min(end_us, limit_us);
    for (auto& [handle, stream] : streams()) stream.fetch_until(std::max(call.entry_us, call.return_us));
    surface_device_fault();
    if (end_us > limit_us) throw Failure{kRtSyncTimeout, "The wait timed out."};
}

double device_end_us() {
    double end_us = 0;
    for (auto& [handle, stream] : streams())
        if (stream.device == &current_device()) end_us = std::max(end_us, not_capturing(stream).end_us);
    return end_us;
}

// On A2, A3 and 950 a timing event counts as unfinished until the host has fetched its timestamp.
bool awaits_fetch(const Event& event) {
    if (!(settings().family & (kA2 | kA3 | k950)) || !(event.flags & ACL_EVENT_TIME_LINE)) return false;
    return event.stream && event.time_us > streams().at(event.stream, "the event's stream").fetched_us;
}

// A query that finds the timestamp missing starts the fetch, and still answers "not ready".
bool answers_complete(const Event& event) {
    if (event.time_us > now_us()) return false;
    if (!awaits_fetch(event)) return true;
    streams().at(event.stream, "the event's stream").fetch_until(now_us());
    return false;
}

double timestamp_us(Handle handle) {
    const Event& event = uncaptured_event(handle);
    require_healthy();
    if (!(event.flags & ACL_EVENT_TIME_LINE))
        reject(kRtNoTimestamp, "event_time", "the event was made without ACL_EVENT_TIME_LINE");
    if (!event.stream) reject(kRtNoTimestamp, "event_time", "the event was never recorded");
    if (event.time_us > now_us()) reject(kRtNoTimestamp, "event_time", "the event has not finished");
    if (awaits_fetch(event)) reject(kRtNoTimestamp, "event_time", "the event's timestamp has not been fetched");
    double tick_us = settings().tick_ns / 1e3;
    return std::floor(event.time_us / tick_us) * tick_us;
}

}  // namespace

aclError aclrtCreateStream(aclrtStream* stream) { STATUS_OF { create_stream(stream); }; }
aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t, uint32_t) { STATUS_OF { create_stream(stream); }; }
aclError aclrtDestroyStreamForce(aclrtStream stream) { STATUS_OF { destroy_stream(stream); }; }

aclError aclrtDestroyStream(aclrtStream stream) {
    STATUS_OF { call.return_us = destroy_stream(stream).end_us; };
}

aclError aclrtSetStreamFailureMode(aclrtStream, uint64_t) { STATUS_OF{}; }
aclError aclrtSetStreamAttribute(aclrtStream, aclrtStreamAttr, aclrtStreamAttrValue*) { STATUS_OF{}; }
aclError aclrtSetStreamOverflowSwitch(aclrtStream, uint32_t) { STATUS_OF{}; }

aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status) {
    STATUS_OF {
        bool done = not_capturing(stream_at(stream)).end_us <= now_us();
        required(status) = done ? ACL_STREAM_STATUS_COMPLETE : ACL_STREAM_STATUS_NOT_READY;
    };
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
    STATUS_OF { synchronize(call, not_capturing(stream_at(stream)).end_us, 0); };
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout_ms) {
    STATUS_OF { synchronize(call, not_capturing(stream_at(stream)).end_us, timeout_ms); };
}

aclError aclrtSynchronizeDevice() { STATUS_OF { synchronize(call, device_end_us(), 0); }; }

aclError aclrtSynchronizeDeviceWithTimeout(int32_t timeout_ms) {
    STATUS_OF { synchronize(call, device_end_us(), timeout_ms); };
}

aclError aclrtCreateEvent(aclrtEvent* event) { STATUS_OF { create_event(event, ACL_EVENT_TIME_LINE); }; }
aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flags) { STATUS_OF { create_event(event, flags); }; }
aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t flags) { STATUS_OF { create_event(event, flags, true); }; }
aclError aclrtDestroyEvent(aclrtEvent event) { STATUS_OF { events().take(event, "the event"); }; }

aclError aclrtResetEvent(aclrtEvent event, aclrtStream) {
    STATUS_OF { event_at(event) = {event_at(event).flags, event_at(event).capturable}; };
}

aclError aclrtRecordEvent(aclrtEvent handle, aclrtStream on) {
    STATUS_OF {
        Event& event = event_at(handle);
        Stream& stream = stream_at(on);
        require_healthy();
        if (stream.capture) return capture_record(event, stream.capture);
        event.model = nullptr;
        event.stream = on ? on : stream.device->default_stream;
        event.time_us = stream.queue_marker(call.return_us, settings().event_us);
    };
}

aclError aclrtStreamWaitEvent(aclrtStream on, aclrtEvent handle) {
    STATUS_OF {
        Stream& stream = stream_at(on);
        const Event& event = event_at(handle);
        if (is_capturing(event)) {
            if (event.model != stream.capture)
                reject(kRtUnsupported, "unmodelled", "a capture that spans streams is not modelled");
        } else if (stream.capture) {
            if (!event.capturable) throw Failure{kRtUnsupported, "A capture cannot wait for this kind of event."};
            if (event.stream) throw Failure{kRtCaptureDependency, "The event was recorded outside the capture."};
        } else {
            stream.end_us = std::max(stream.end_us, event.time_us);
        }
    };
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
    STATUS_OF {
        require_healthy();
        bool done = answers_complete(uncaptured_event(event));
        required(status) = done ? ACL_EVENT_RECORDED_STATUS_COMPLETE : ACL_EVENT_RECORDED_STATUS_NOT_READY;
    };
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
    STATUS_OF { synchronize(call, uncaptured_event(event).time_us, 0); };
}

aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t timeout_ms) {
    STATUS_OF { synchronize(call, uncaptured_event(event).time_us, timeout_ms); };
}

aclError aclrtEventElapsedTime(float* ms, aclrtEvent start, aclrtEvent end) {
    STATUS_OF {
        required(ms) = (timestamp_us(end) - timestamp_us(start)) / 1e3;
        if (event_at(start).stream != event_at(end).stream)
            violation("event_time", "the two events were recorded on different streams");
    };
}

aclError aclrtEventGetTimestamp(aclrtEvent event, uint64_t* us) { STATUS_OF { required(us) = timestamp_us(event); }; }
