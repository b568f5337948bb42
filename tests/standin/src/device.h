// Devices and their streams. A stream is a timeline in real time: queueing a task fixes when it ends.
#pragma once

#include <algorithm>
#include <array>
#include <deque>

#include "handles.h"
#include "l2.h"

namespace standin {

// Microseconds on the host's monotonic clock, from the first call.
double now_us();
void wait_until(double time_us);

// What the host loses in this launch before it hands its kernels over, as when it is descheduled.
double host_stall_us();

struct Device {
    Device(int index, int physical);

    // The time that `work_us` of full-clock work takes if it starts at `start_us`.
    double run(double start_us, double work_us);
    double clock_mhz() const;

    int index, physical;
    L2 l2;
    uint64_t used_bytes = 0;
    void* default_stream = nullptr;
    double busy_us = 0, idle_since_us = 0;
};

// The devices that ASCEND_RT_VISIBLE_DEVICES leaves, renumbered from 0.
std::deque<Device>& devices();
Device& device_at(int64_t index);
void open_device(int index);
void close_device();
Device& current_device();  // of this thread

// A device fault shows at the next synchronize, and from then on in every call that needs the device.
void plant_device_fault(int code, const std::string& text, bool permanent);
void surface_device_fault();
void require_healthy();
int device_error();

struct Task {
    double end_us;
    Range written;
    std::array<Range, 2> read;
};

struct Stream {
    // Both take the time at which the host hands the task over, and delay it if the stream is full.
    double queue_kernel(double& host_us, double work_us, Range written, std::array<Range, 2> read = {});
    double queue_marker(double& host_us, double duration_us);

    // The host learns the timestamps of the tasks that have ended by `time_us`.
    void fetch_until(double time_us) { fetched_us = std::max(fetched_us, time_us); }

    Device* device;
    double start_us = 0, end_us = 0, fetched_us = 0;  // `start_us` is the last kernel's
    uint64_t tasks = 0;
    std::deque<Task> pending = {};
    void* capture = nullptr;  // the model that takes its tasks instead
    bool of_model = false;    // then its tasks count against no limit

private:
    double next_start(double& host_us);
};

Handles<Stream>& streams();
Stream& stream_at(Handle handle);  // null is the current device's default stream

// Whether an unfinished task writes the range or, if `reads_too`, reads it.
bool in_use(Range range, bool reads_too);

}  // namespace standin
