#include "capture.h"

#include "status.h"

namespace standin {

void Model::add(Work work, const std::vector<Range>& used) {
    tasks.push_back(std::move(work));
    for (Range range : used)
        if (range.size()) memory.push_back(range);
}

Handles<Model>& models() {
    static auto& table = *new Handles<Model>("models", "bad_model", kRtInvalidParam);
    return table;
}

Model* capture_of(const Stream& stream) { return stream.capture ? models().find(stream.capture) : nullptr; }

Stream& not_capturing(Stream& stream) {
    if (stream.capture) throw Failure{kRtStreamCaptured, "The call is not supported while the stream is captured."};
    return stream;
}

aclmdlRICaptureMode& thread_capture_mode() {
    thread_local aclmdlRICaptureMode mode = ACL_MODEL_RI_CAPTURE_MODE_GLOBAL;
    return mode;
}

void require_blocking_allowed() {
    if (thread_capture_mode() == ACL_MODEL_RI_CAPTURE_MODE_RELAXED) return;
    for (auto& [handle, model] : models()) {
        if (!model.capturing || model.mode == ACL_MODEL_RI_CAPTURE_MODE_RELAXED) continue;
        if (model.stream.device != &current_device()) continue;
        bool global = model.mode == ACL_MODEL_RI_CAPTURE_MODE_GLOBAL && thread_capture_mode() == model.mode;
        if (global || model.thread == std::this_thread::get_id())
            throw Failure{kRtCaptureMode, "A blocking copy or fill needs the relaxed mode while a stream is captured."};
    }
}

void note_freed(Range range) {
    for (auto& [handle, model] : models())
        for (Range used : model.memory) model.lost_memory |= used.overlaps(range);
}

}  // namespace standin
