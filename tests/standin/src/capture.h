// Graph capture. A capturing stream keeps its tasks in a model, and each replay of the model runs them.
#pragma once

#include <functional>
#include <thread>
#include <vector>

#include <acl/acl_rt.h>

#include "device.h"

namespace standin {

// Changes the data and queues the kernels, which the host hands over at `host_us`.
using Work = std::function<void(Stream& stream, double& host_us)>;

struct Model {
    void add(Work work, const std::vector<Range>& used);

    Stream stream;  // the model's own, which holds its kernels while a replay is pending
    uint32_t id;
    aclmdlRICaptureMode mode;
    std::thread::id thread = std::this_thread::get_id();
    bool capturing = true, lost_memory = false;
    std::vector<Work> tasks = {};
    std::vector<Range> memory = {};
};

Handles<Model>& models();

// The model that the stream is capturing into, or null.
Model* capture_of(const Stream& stream);

// The stream, for a call that no capture mode allows while it captures.
Stream& not_capturing(Stream& stream);

// What aclmdlRICaptureThreadExchangeMode has set for this thread.
aclmdlRICaptureMode& thread_capture_mode();

// Fails a blocking copy or fill if the modes of the thread and of the open captures forbid it.
void require_blocking_allowed();

// The address may be handed out again, so a model has to learn of a free when it happens.
void note_freed(Range range);

}  // namespace standin
