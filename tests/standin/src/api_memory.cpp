// libascendcl.so: allocation and copies.
#include <acl/acl.h>

#include <cstring>

#include "call.h"
#include "capture.h"
#include "memory.h"
#include "plan.h"

using namespace standin;

namespace {

constexpr double kHostLinkGbps = 25;

Range range_at(const void* pointer, size_t size) {
    uint64_t begin = reinterpret_cast<uint64_t>(pointer);
    return {begin, begin + size};
}

bool on_device(const void* pointer) { return find_allocation(range_at(pointer, 1)); }

auto& pinned() {
    static auto& by_end = *new std::map<uint64_t, Range>;
    return by_end;
}

bool is_pinned(Range range) {
    auto next = pinned().upper_bound(range.begin);
    return next != pinned().end() && next->second.begin <= range.begin && range.end <= next->second.end;
}

// Both allocators answer to the name aclrtMalloc, in faults and in the report.
int allocate(void** pointer, size_t size) {
    static const Symbol symbol("aclrtMalloc");
    return run_call(symbol, [&](Call& call) {
        static int64_t& peak = counter("peak.bytes");
        Device& device = current_device();
        require_healthy();
        call.inject({-1, -1, int64_t(size)});
        if (!pointer || !size) throw Failure{kRtInvalidParam, "The pointer is null or the size is 0."};
        if (size > settings().memory_bytes - device.used_bytes)
            throw Failure{kRtOutOfMemory, "Failed to allocate " + std::to_string(size) + " bytes of device memory."};
        *pointer = reinterpret_cast<void*>(map_memory(size, device.index).range.begin);
        raise_to(peak, device.used_bytes += size);
    });
}

struct Copy {
    Copy(void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind kind)
        : to(to), from(from), size(size) {
        require_healthy();
        if (size > room) reject(kRtInvalidParam, "bad_copy", "the copy is larger than its destination");
        if (!size) return;
        if (!to || !from) throw Failure{kRtInvalidParam, "A pointer of the copy is null."};
        bool up = kind == ACL_MEMCPY_HOST_TO_DEVICE || kind == ACL_MEMCPY_HOST_TO_BUF_TO_DEVICE;
        bool down = kind == ACL_MEMCPY_DEVICE_TO_HOST, host_only = kind == ACL_MEMCPY_HOST_TO_HOST;
        bool as_declared = on_device(to) == !(down || host_only) && on_device(from) == !(up || host_only);
        if (kind != ACL_MEMCPY_DEFAULT && !as_declared)
            reject(kRtInvalidParam, "bad_copy", "the pointers are not where the kind of copy says");
        if (on_device(to)) target = &require_allocation(written = range_at(to, size), kRtInvalidParam, "a copy");
        if (on_device(from)) source = &require_allocation(read = range_at(from, size), kRtInvalidParam, "a copy");
    }

    void move_bytes() const {
        if (target) return target->write(written.begin, source ? source->read(read) : copy_of(from, size));
        if (source) return copy_to_host(source->read(read), to);
        if (size) std::memmove(to, from, size);
    }

    void* to;
    const void* from;
    size_t size;
    Range written, read;
    Allocation *target = nullptr, *source = nullptr;
};

Range range_to_fill(void* pointer, size_t room, size_t size) {
    require_healthy();
    if (size > room) reject(kRtInvalidParam, "bad_copy", "the fill is larger than its destination");
    Range range = range_at(pointer, size);
    if (size) require_allocation(range, kRtInvalidParam, "a fill");
    return range;
}

void fill(Range range, uint8_t byte) {
    if (range.size()) find_allocation(range)->write(range.begin, repeated(&byte, 1, range.size()));
}

// Times a copy or a fill on the device as one kernel.
void queue_traffic(Stream& stream, double& host_us, Range written, Range read) {
    Kernel kernel{"Memcpy", Engine::kCopy, {{0, 0, read.size()}, {1, 0, written.size()}}};
    double work_us = kernel_us(settings(), kernel, {{read.begin, written.begin}}, stream.device->l2);
    stream.queue_kernel(host_us, work_us, written, {read});
}

void queue_copy(Stream& stream, double& host_us, const Copy& copy) {
    if (copy.source && copy.target) return queue_traffic(stream, host_us, copy.written, copy.read);
    stream.queue_kernel(host_us, settings().fixed_us + copy.size / kHostLinkGbps / 1e3, copy.written, {copy.read});
}

void capture_copy(Model& model, const Copy& copy) {
    Range to = range_at(copy.to, copy.size), from = range_at(copy.from, copy.size);
    if (copy.size && !((copy.target || is_pinned(to)) && (copy.source || is_pinned(from))))
        throw Failure{kRtInvalidParam, "A copy to or from pageable memory cannot be captured."};
    auto work = [copy](Stream& stream, double& host_us) {
        copy.move_bytes();
        queue_copy(stream, host_us, copy);
    };
    model.add(work, {to, from});
}

// The blocking calls do not wait for streams.
void check_no_race(Range written, Range read) {
    if (in_use(written, true) || in_use(read, false))
        violation("race", "a blocking copy or fill touches memory that a pending task uses");
}

}  // namespace

aclError aclrtMalloc(void** pointer, size_t size, aclrtMemMallocPolicy) { return allocate(pointer, size); }
aclError aclrtMallocAlign32(void** pointer, size_t size, aclrtMemMallocPolicy) { return allocate(pointer, size); }

aclError aclrtFree(void* pointer) {
    STATUS_OF {
        Allocation* allocation = find_allocation(range_at(pointer, 1));
        if (!allocation || allocation->range.begin != range_at(pointer, 1).begin)
            reject(kRtInvalidParam, "bad_address", "aclrtFree got a pointer that is not a live allocation");
        if (in_use(allocation->range, true) && !device_error())
            violation("freed_in_use", "memory was freed while a pending task uses it");
        Device& device = device_at(allocation->device);
        device.used_bytes -= allocation->range.size();
        device.l2.drop(allocation->range);
        note_freed(allocation->range);
        unmap_memory(*allocation);
    };
}

aclError aclrtMallocHost(void** pointer, size_t size) {
    STATUS_OF {
        if (posix_memalign(&required(pointer), 64, size)) throw Failure{kRtOutOfMemory, "Out of host memory."};
        if (Range range = range_at(*pointer, size); size) pinned()[range.end] = range;
    };
}

aclError aclrtFreeHost(void* pointer) {
    STATUS_OF {
        if (Range first = range_at(pointer, 1); is_pinned(first))
            note_freed(pinned().extract(pinned().upper_bound(first.begin)).mapped());
        std::free(pointer);
    };
}

aclError aclrtGetMemInfo(aclrtMemAttr, size_t* free, size_t* total) {
    STATUS_OF {
        required(total) = settings().memory_bytes;
        required(free) = *total - current_device().used_bytes;
    };
}

aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind kind) {
    STATUS_OF {
        Copy copy(to, room, from, size, kind);
        require_blocking_allowed();
        check_no_race(copy.written, copy.read);
        copy.move_bytes();
    };
}

aclError aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind kind,
                          aclrtStream handle) {
    STATUS_OF {
        Stream& stream = stream_at(handle);
        Copy copy(to, room, from, size, kind);
        call.return_us += settings().launch_us;
        if (Model* model = capture_of(stream)) return capture_copy(*model, copy);
        copy.move_bytes();
        call.return_us = std::max(now_us(), call.return_us);
        queue_copy(stream, call.return_us, copy);
    };
}

aclError aclrtMemset(void* pointer, size_t room, int32_t byte, size_t size) {
    STATUS_OF {
        Range range = range_to_fill(pointer, room, size);
        require_blocking_allowed();
        check_no_race(range, {});
        fill(range, byte);
    };
}

aclError aclrtMemsetAsync(void* pointer, size_t room, int32_t byte, size_t size, aclrtStream handle) {
    STATUS_OF {
        Stream& stream = stream_at(handle);
        call.return_us += settings().launch_us;
        Range range = range_to_fill(pointer, room, size);
        auto work = [range, byte](Stream& on, double& host_us) {
            fill(range, byte);
            queue_traffic(on, host_us, range, {});
        };
        if (Model* model = capture_of(stream)) return model->add(work, {range});
        work(stream, call.return_us);
    };
}
