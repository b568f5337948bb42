// libascendcl.so: graph capture and replay.
#include <acl/acl.h>

#include <cmath>
#include <utility>

#include "call.h"
#include "capture.h"
#include "settings.h"

using namespace standin;

namespace {

constexpr double kDestroyPollUs = 1000;

void require_family() {
    if (settings().family & (k910 | k310B)) throw Failure{kRtUnsupported, "This SoC does not support graph capture."};
}

aclmdlRICaptureMode checked(aclmdlRICaptureMode mode) {
    if (unsigned(mode) > ACL_MODEL_RI_CAPTURE_MODE_RELAXED) throw Failure{kRtInvalidParam, "Unknown capture mode."};
    return mode;
}

Stream& capturable(Handle handle) {
    if (!handle) throw Failure{kAclInvalidParam, "The default stream cannot be captured."};
    require_family();
    return streams().at(handle, "the stream");
}

Model& finished(Handle handle) {
    Model& model = models().at(handle, "the model");
    if (model.capturing) throw Failure{kRtModelCaptured, "The model is still being captured."};
    return model;
}

}  // namespace

aclError aclmdlRICaptureBegin(aclrtStream handle, aclmdlRICaptureMode mode) {
    STATUS_OF {
        static uint32_t made = 0;
        not_capturing(capturable(handle));
        Stream& stream = stream_at(handle);
        require_healthy();
        Model model{{stream.device}, made++, checked(mode)};
        model.stream.of_model = true;
        stream.capture = models().add(std::move(model));
    };
}

aclError aclmdlRICaptureGetInfo(aclrtStream handle, aclmdlRICaptureStatus* status, aclmdlRI* model) {
    STATUS_OF {
        void* capture = capturable(handle).capture;
        if (!status) required(model);
        if (status) *status = capture ? ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE : ACL_MODEL_RI_CAPTURE_STATUS_NONE;
        if (model) *model = capture;
    };
}

// A capture that fails here is over all the same, and its model is destroyed.
aclError aclmdlRICaptureEnd(aclrtStream handle, aclmdlRI* made) {
    static const Symbol symbol(__func__);
    return run_call(symbol, [&](Call& call) {
        Stream& stream = capturable(handle);
        required(made) = nullptr;
        if (!stream.capture) throw Failure{kRtStreamNotCaptured, "The stream is not being captured."};
        void* capture = std::exchange(stream.capture, nullptr);
        Model& model = models().at(capture, "the model");
        model.capturing = false;
        if (model.mode != ACL_MODEL_RI_CAPTURE_MODE_RELAXED && model.thread != std::this_thread::get_id())
            throw Failure{kRtCaptureThread, "The capture began in another thread."};  // CANN keeps this model
        try {
            call.inject();
        } catch (const Failure&) {
            models().take(capture, "the model");
            throw;
        }
        *made = capture;
    });
}

aclError aclmdlRICaptureThreadExchangeMode(aclmdlRICaptureMode* mode) {
    STATUS_OF {
        require_family();
        *mode = std::exchange(thread_capture_mode(), checked(required(mode)));
    };
}

aclError aclmdlRIGetId(aclmdlRI model, uint32_t* id) {
    STATUS_OF { required(id) = models().at(model, "the model").id; };
}

// The kernels are handed over at the set time, even if queueing them here takes longer than that.
aclError aclmdlRIExecuteAsync(aclmdlRI handle, aclrtStream on) {
    STATUS_OF {
        call.return_us += settings().replay_launch_us + host_stall_us();
        if (!handle) throw Failure{kAclInvalidParam, "The model is null."};
        Stream& stream = not_capturing(stream_at(on));
        Model& model = finished(handle);
        require_healthy();
        if (model.stream.device != stream.device)
            reject(kRtBadStream, "bad_stream", "the model belongs to another device");
        if (model.lost_memory)
            reject(kRtInvalidParam, "bad_address", "a model was replayed after memory that it uses was freed");
        model.stream.end_us = std::max(model.stream.end_us, stream.queue_marker(call.return_us, settings().replay_us));
        for (const Work& task : model.tasks) task(model.stream, call.return_us);
        stream.end_us = stream.pending.back().end_us = model.stream.end_us;
    };
}

aclError aclmdlRIDestroy(aclmdlRI handle) {
    STATUS_OF {
        double left_us = std::max(0.0, finished(handle).stream.end_us - call.entry_us);
        call.return_us += std::ceil(left_us / kDestroyPollUs) * kDestroyPollUs;
        models().take(handle, "the model");
    };
}
