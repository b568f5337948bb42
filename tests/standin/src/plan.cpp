#include "plan.h"

namespace standin {
namespace {

constexpr uint64_t kWorkspaceAlignment = 512;
constexpr uint64_t kAiCpuTaskBytes = 1024;

}  // namespace

bool Plan::uses(Engine engine) const {
    for (const auto& kernel : kernels)
        if (kernel.engine == engine) return true;
    return false;
}

Buffer Chain::whole(int tensor) const { return {tensor, 0, arguments_.tensors[tensor]->span_bytes()}; }

Value Chain::input(int tensor) {
    const Layout& layout = *arguments_.tensors[tensor];
    Value value{whole(tensor), layout.dtype, layout.numel()};
    return layout.contiguous() ? value : kernel("AsStrided", Engine::kAiCore, {value}, value.dtype, value.numel);
}

Value Chain::cast(Value value, Dtype to) {
    if (value.dtype == to) return value;
    bool on_cpu = ((bit(value.dtype) | bit(to)) & (bit(ACL_DOUBLE) | kComplex)) ||
                  (card_.family == k910 && to == ACL_FLOAT && among(value.dtype, bit(ACL_INT64) | bit(ACL_INT16)));
    return kernel("Cast", on_cpu ? Engine::kAiCpu : Engine::kAiCore, {value}, to, value.numel);
}

Value Chain::kernel(const char* name, Engine engine, std::vector<Value> inputs, Dtype dtype, int64_t numel) {
    if (engine == Engine::kAiCpu) add_scratch(kAiCpuTaskBytes);
    Value result{{kWorkspace, plan.workspace, numel * item_size(dtype)}, dtype, numel};
    add_scratch(result.buffer.bytes);
    Kernel added{name, engine, {}};
    for (const auto& value : inputs) added.buffers.push_back(value.buffer);
    added.buffers.push_back(result.buffer);
    plan.kernels.push_back(std::move(added));
    return result;
}

void Chain::add_scratch(uint64_t bytes) {
    plan.workspace += (bytes + kWorkspaceAlignment - 1) / kWorkspaceAlignment * kWorkspaceAlignment;
}

void Chain::output(Value value) {
    const Layout& out = arguments_.out();
    value = cast(value, out.dtype);
    Buffer target = whole(arguments_.tensors.size() - 1);
    bool stops_short = out.offset + out.numel() < product(out.storage);
    if (!out.contiguous() || value.buffer.tensor != kWorkspace) {
        plan.kernels.push_back({"ViewCopy", Engine::kAiCore, {value.buffer, target}});
    } else if (stops_short && (card_.family & (k910 | k310P))) {
        plan.kernels.push_back({"Memcpy", Engine::kCopy, {value.buffer, target}});
    } else {  // the last kernel writes straight to the output, so its own result needs no room
        plan.kernels.back().buffers.back() = target;
        plan.workspace = value.buffer.offset;
    }
}

Range Addresses::of(Buffer buffer) const {
    uint64_t begin = (buffer.tensor == kWorkspace ? workspace : tensors[buffer.tensor]) + buffer.offset;
    return {begin, begin + buffer.bytes};
}

double kernel_us(const Settings& card, const Kernel& kernel, const Addresses& addresses, L2& l2) {
    // A buffer that is both read and written is charged twice at the rate of its first pass, so a
    // cold kernel never beats the memory's bandwidth.
    uint64_t bytes = 0, hits = 0, first_hits = 0;
    Range first = addresses.of(kernel.buffers.front());
    for (const Buffer& buffer : kernel.buffers) {
        Range range = addresses.of(buffer);
        bool is_first = &buffer == &kernel.buffers.front();
        if (is_first) first_hits = l2.touch(range);
        hits += range == first ? first_hits : l2.touch(range);
        bytes += range.size();
    }
    if (kernel.engine == Engine::kAiCpu) return card.aicpu_us + bytes / card.aicpu_gbps / 1e3;
    return card.fixed_us + kernel.outer_us + ((bytes - hits) / card.hbm_gbps + hits / card.l2_gbps) / 1e3;
}

}  // namespace standin
