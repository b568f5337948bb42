#include "executor.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "capture.h"
#include "memory.h"
#include "operators.h"
#include "profiler.h"

namespace standin {
namespace {

using PlanPtr = std::shared_ptr<const Plan>;

struct Executor {
    const Api* api;
    PlanPtr plan;
    Addresses addresses;
    std::vector<Handle> descriptors;
    std::string key;  // empty if there is nothing to add to the cache
    bool from_cache = false, repeatable = false;
    uint64_t torch_hash = 0;     // under which its launch files it, in place of `key`
    std::vector<size_t> places;  // of the plan's tensors among the call's
    bool by_torch_hash = false;
};

Handles<Executor>& executors() {
    static auto& table = *new Handles<Executor>("executors", "bad_executor", kInner);
    return table;
}

// CANN's host-side cache of plans. It is per thread, and learns a key when its executor is launched.
class PlanCache {
public:
    PlanPtr find(const std::string& key) const {
        auto found = plans_.find(key);
        return found == plans_.end() ? nullptr : found->second;
    }

    void add(const std::string& key, PlanPtr plan) {
        if (!limit_ || plans_.count(key)) return;
        if (plans_.size() >= limit_)
            for (int dropped = 0; dropped < kDroppedWhenFull && !order_.empty(); ++dropped) {
                plans_.erase(order_.front());
                order_.pop_front();
            }
        plans_.emplace(key, std::move(plan));
        order_.push_back(key);
    }

    bool is_on() const { return limit_; }

    Handle last_made = nullptr;
    std::unordered_map<uint64_t, Executor> by_torch_hash;

private:
    static constexpr int kDroppedWhenFull = 30;

    static size_t read_limit() {
        if (std::getenv("DISABLE_L2_CACHE")) return 0;
        const char* limit = std::getenv("ACLNN_CACHE_LIMIT");
        return limit ? std::strtoull(limit, nullptr, 10) : 10000;
    }

    size_t limit_ = read_limit();
    std::unordered_map<std::string, PlanPtr> plans_;
    std::deque<std::string> order_;
};

PlanCache& plan_cache() {
    thread_local PlanCache* cache = new PlanCache;
    return *cache;
}

std::string cache_key(const Api& api, const Request& request, const Arguments& arguments) {
    std::string key;
    key.reserve(256);
    auto add = [&](int64_t value) { key.append(reinterpret_cast<const char*>(&value), sizeof value); };
    auto add_all = [&](const Dims& values) {
        add(values.size());
        for (int64_t value : values) add(value);
    };
    add(reinterpret_cast<int64_t>(&api));
    for (const Layout* layout : arguments.tensors) {
        add_all(layout->shape), add_all(layout->strides), add_all(layout->storage);
        add(layout->dtype), add(layout->offset), add(layout->format);
    }
    for (Handle a : request.tensors)
        for (Handle b : request.tensors) key += char(a == b);
    for (const Scalar& scalar : arguments.scalars) {
        add(scalar.dtype);
        key.append(reinterpret_cast<const char*>(scalar.bytes), sizeof scalar.bytes);
    }
    add_all(arguments.integers);
    return key;
}

Arguments resolve(const Request& request, Executor& executor) {
    Arguments arguments;
    arguments.tensors.reserve(request.tensors.size());
    executor.addresses.tensors.reserve(request.tensors.size());
    for (Handle handle : request.tensors) {
        const Tensor& tensor = descriptor_at<Tensor>(handle, "a tensor argument");
        arguments.tensors.push_back(&tensor.layout);
        executor.addresses.tensors.push_back(tensor.base + tensor.layout.offset_bytes());
    }
    for (Handle handle : request.scalars)
        arguments.scalars.push_back(descriptor_at<Scalar>(handle, "a scalar argument"));
    if (request.implied) arguments.scalars.push_back(*request.implied);
    if (request.integers) arguments.integers = descriptor_at<Dims>(request.integers, "an array argument");
    executor.descriptors = request.tensors;
    executor.descriptors.insert(executor.descriptors.end(), request.scalars);
    return arguments;
}

std::vector<size_t> places_of(const Request& request) {
    if (request.places.size()) return request.places;
    std::vector<size_t> places;
    for (Handle handle : request.tensors)
        places.push_back(std::find(request.tensors.begin(), request.tensors.end(), handle) - request.tensors.begin());
    return places;
}

bool is_first_query(const Operator* op) {
    static auto& queried = *new std::set<const Operator*>;
    return queried.insert(op).second;
}

Range range_of(const Executor& executor, size_t tensor) {
    return executor.addresses.of({int(tensor), 0, executor.plan->tensors[tensor].span_bytes()});
}

void check_workspace(const Executor& executor, uint64_t size) {
    uint64_t needed = executor.plan->workspace, address = executor.addresses.workspace;
    if (!address && (needed || size))
        reject(kNullPointer, "workspace", "the workspace is null, but its size is not 0");
    if (size < needed)
        reject(kInvalidParam, "workspace",
               "the workspace has " + std::to_string(size) + " bytes of " + std::to_string(needed));
    if (!needed) return;
    check_alignment(address, "the workspace");
    require_allocation({address, address + size}, kInvalidParam, "the workspace");
    for (size_t tensor = 0; tensor < executor.plan->tensors.size(); ++tensor)
        if (range_of(executor, tensor).overlaps({address, address + needed}))
            reject(kInvalidParam, "workspace", "the workspace overlaps a tensor");
}

Contents contents_of(Range range) {
    return range.size() ? require_allocation(range, kInvalidParam, "a tensor").read(range) : Contents{};
}

// What the output's span holds after the launch. Nothing is computed until it is read back.
Contents result_of(const Executor& executor, Damage damage) {
    const PlanPtr& plan = executor.plan;
    const Layout& out = plan->tensors.back();
    size_t input_count = plan->tensors.size() - 1;
    bool spoiled = damage == Damage::kWrongElement;
    if (plan->copies_bytes && !spoiled) return contents_of(range_of(executor, 0));
    if (plan->fills_with && !spoiled)
        return repeated(plan->fills_with->bytes, item_size(out.dtype), out.span_bytes());

    std::vector<Contents> inputs;
    inputs.reserve(input_count + 1);
    for (size_t i = 0; i < input_count; ++i) inputs.push_back(contents_of(range_of(executor, i)));
    if (!out.contiguous()) inputs.push_back(contents_of(range_of(executor, input_count)));  // for its gaps
    return deferred(std::move(inputs), out.span_bytes(), [=](const std::vector<uint8_t*>& bytes, uint8_t* result) {
        Operand target{&plan->tensors.back(), result};
        std::vector<Operand> operands;
        for (size_t i = 0; i < input_count; ++i) operands.push_back({&plan->tensors[i], bytes[i]});
        if (bytes.size() > input_count) std::memcpy(result, bytes.back(), target.layout->span_bytes());
        plan->arithmetic(operands, target);
        if (spoiled) spoil_one_element(target);
    });
}

void write_result(const Executor& executor, Damage damage) {
    Range out = range_of(executor, executor.plan->tensors.size() - 1);
    Allocation& target = require_allocation(out, kInvalidParam, "the output");
    Contents result = result_of(executor, damage);
    if (damage == Damage::kOverrun) target.write(out.begin + 128, result);
    if (damage != Damage::kNoWrite) target.write(out.begin, result);
}

void queue_kernels(const Executor& executor, Stream& stream, double& handed_over_us) {
    static int64_t& kernels = counter("kernels");
    const Plan& plan = *executor.plan;
    for (const Kernel& kernel : plan.kernels) {
        std::array<Range, 2> read;
        for (size_t i = 0; i + 1 < kernel.buffers.size(); ++i) read[i] = executor.addresses.of(kernel.buffers[i]);
        double work_us = plan.slowdown * kernel_us(settings(), kernel, executor.addresses, stream.device->l2);
        auto slow_card = settings().slowdown.find("card" + std::to_string(stream.device->physical));
        if (slow_card != settings().slowdown.end()) work_us *= slow_card->second;
        stream.queue_kernel(handed_over_us, work_us, executor.addresses.of(kernel.buffers.back()), read);
        profile_kernel(executor.api->launch.name, kernel, plan.tensors.back().shape, stream.start_us,
                       stream.end_us - stream.start_us);
    }
    kernels += plan.kernels.size();
}

void capture(Model& model, const Executor& executor, Damage damage) {
    std::vector<Range> used{executor.addresses.of({kWorkspace, 0, executor.plan->workspace})};
    for (size_t tensor = 0; tensor < executor.plan->tensors.size(); ++tensor) {
        used.push_back(range_of(executor, tensor));
        if (used.back().size()) require_allocation(used.back(), kInvalidParam, "a tensor");
    }
    auto work = [executor, damage](Stream& stream, double& host_us) {
        write_result(executor, damage);
        queue_kernels(executor, stream, host_us);
    };
    model.add(work, used);
}

void run(Call& call, const Executor& executor, Stream& stream, Damage damage) {
    if (executor.plan->kernels.empty()) return;
    if (executor.plan->overruns) reject(kRtVectorCoreFault, "bad_address", "a kernel passes the ends of its tensors");
    if (Model* model = capture_of(stream)) return capture(*model, executor, damage);
    write_result(executor, damage);
    call.return_us = std::max(call.return_us, now_us());
    queue_kernels(executor, stream, call.return_us);
}

}  // namespace

Handles<Descriptor>& descriptors() {
    static auto& table = *new Handles<Descriptor>("descriptors", "bad_descriptor", kInvalidParam);
    return table;
}

Api::Api(const char* op, const char* query_name, const char* launch_name, const char* prefix)
    : op(&find_operator(op)), query(query_name, prefix), launch(launch_name, prefix) {}

void check_alignment(uint64_t address, const char* what) {
    if (address % 32) violation("misaligned", what + std::string(" is not aligned to 32 bytes"));
}

int query(const Api& api, const Request& request, uint64_t* workspace_size, void** made) {
    return run_call(api.query, [&](Call& call) {
        static int64_t &hits = counter("cache.hits"), &misses = counter("cache.misses");
        const Settings& card = settings();
        required(workspace_size, kNullPointer), required(made, kNullPointer);
        TorchCall& torch = torch_call();
        if ((torch.keyed || torch.in_arena) && std::exchange(torch.queried, true))
            violation("torch_mode", api.query.name + std::string(" is called in the modes of a torch call that threw"));
        Executor executor{&api, nullptr, {}, {}, {}};
        Arguments arguments = resolve(request, executor);
        call.inject({arguments.out().numel(), arguments.self().dtype});

        std::string key = cache_key(api, request, arguments);
        if (!torch.keyed) executor.plan = plan_cache().find(key);
        executor.from_cache = executor.plan != nullptr;
        if (executor.from_cache) {
            ++hits;
            call.return_us += card.query_us;
        } else {
            executor.plan = std::make_shared<Plan>(make_plan(card, *api.op, arguments));
            if (!executor.plan->uses(Engine::kAiCpu) && !executor.plan->uses(Engine::kCopy)) {
                if (torch.keyed) executor.torch_hash = torch.hash, executor.places = places_of(request);
                else executor.key = std::move(key);
            }
            ++misses;
            call.return_us += is_first_query(api.op) ? card.first_query_us : card.query_miss_us;
        }
        *workspace_size = executor.plan->workspace;
        plan_cache().last_made = *made = executors().add(std::move(executor));
    });
}

int launch(const Api& api, void* workspace, uint64_t workspace_size, Handle handle, Handle stream) {
    return run_call(api.launch, [&](Call& call) {
        call.return_us += settings().launch_us + host_stall_us();
        if (!handle) throw Failure{kNullPointer, "The executor is null."};
        // An ordinary executor is freed by its launch, even by one that fails.
        const char* what = "the executor to launch";
        Executor& held = executors().at(handle, what);
        Executor executor = held.repeatable ? held : executors().take(handle, what);
        const Plan& plan = *executor.plan;

        if (executor.api != &api && executor.by_torch_hash)  // CANN runs the kernels that it has filed
            violation("torch_mode", api.launch.name + std::string(" runs the kernels of ") + executor.api->launch.name);
        else if (executor.api != &api)
            reject(kInner, "bad_executor",
                   api.launch.name + std::string(" got an executor that another operator or library made"));
        for (Handle descriptor : executor.descriptors)
            if (!descriptors().find(descriptor))
                reject(kInner, "bad_descriptor", "a descriptor was destroyed before its executor was launched");
        executor.addresses.workspace = reinterpret_cast<uint64_t>(workspace);
        check_workspace(executor, workspace_size);
        Stream& queue = stream_at(stream);
        require_healthy();

        run(call, executor, queue, call.inject({plan.tensors.back().numel(), plan.tensors.front().dtype}));
        if (!executor.key.empty() && !executor.repeatable) plan_cache().add(executor.key, executor.plan);
        if (executor.torch_hash) plan_cache().by_torch_hash.emplace(executor.torch_hash, executor);
    });
}

TorchCall& torch_call() {
    thread_local TorchCall* state = new TorchCall;
    return *state;
}

bool caches_plans() { return plan_cache().is_on(); }

void* executor_by_torch_hash(uint64_t hash, uint64_t* workspace_size) {
    auto found = plan_cache().by_torch_hash.find(hash);
    if (found == plan_cache().by_torch_hash.end()) return nullptr;
    const Executor& filed = found->second;
    Executor executor{filed.api, filed.plan, {}, {}, {}};
    executor.from_cache = executor.by_torch_hash = true;
    const auto& storages = torch_call().storages;
    for (size_t tensor = 0; tensor < filed.places.size(); ++tensor) {
        uint64_t base = filed.places[tensor] < storages.size() ? storages[filed.places[tensor]] : 0;
        executor.addresses.tensors.push_back(base + filed.plan->tensors[tensor].offset_bytes());
    }
    *workspace_size = filed.plan->workspace;
    return executors().add(std::move(executor));
}

void make_repeatable(Handle handle) {
    Executor& executor = executors().at(handle, "the executor to make repeatable");
    if (handle != plan_cache().last_made)
        reject(kInner, "repeatable", "aclSetAclOpExecutorRepeatable must come straight after its first phase");
    if (executor.from_cache) throw Failure{kInner, "An executor from the cache cannot be made repeatable."};
    if (executor.plan->uses(Engine::kCopy)) throw Failure{kInner, "An executor with a copy cannot be repeated."};
    executor.repeatable = true;
}

void destroy_executor(Handle handle) { executors().take(handle, "the executor to destroy"); }

void set_address(Handle handle, Among among, size_t index, Handle tensor, void* address) {
    Executor& executor = executors().at(handle, "the executor to re-address");
    if (!executor.repeatable) reject(kInner, "repeatable", "only a repeatable executor takes new addresses");
    size_t count = executor.plan->tensors.size();
    if (among == Among::kOutputs) index += count - 1;
    if (index >= count - (among == Among::kInputs) || executor.descriptors[index] != tensor)
        reject(kInvalidParam, "repeatable", "the index does not name that tensor of the executor");
    Tensor& described = descriptor_at<Tensor>(tensor, "the tensor to re-address");
    described.base = reinterpret_cast<uint64_t>(address);
    check_alignment(described.base, "a tensor's storage");
    for (size_t i = 0; i < count; ++i)
        if (executor.descriptors[i] == tensor)
            executor.addresses.tensors[i] = described.base + described.layout.offset_bytes();
}

}  // namespace standin
