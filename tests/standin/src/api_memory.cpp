// libascendcl.so: allocation and copies.
#include <acl/acl.h>

#include <cstring>

#include "call.h"
#include "device.h"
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

Range fill(void* pointer, size_t room, uint8_t byte, size_t size) {
    require_healthy();
    if (size > room) reject(kRtInvalidParam, "bad_copy", "the fill is larger than its destination");
    Range range = range_at(pointer, size);
    if (size) require_allocation(range, kRtInvalidParam, "a fill").write(range.begin, repeated(&byte, 1, size));
    return range;
}

// Times a copy or a fill on the device as one kernel.
void queue_traffic(Call& call, Stream& stream, Range written, Range read) {
    Kernel kernel{"Memcpy", Engine::kCopy, {{0, 0, read.size()}, {1, 0, written.size()}}};
    double work_us = kernel_us(settings(), kernel, {{read.begin, written.begin}}, stream.device->l2);
    stream.queue_kernel(call.return_us, work_us, written, {read});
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
        unmap_memory(*allocation);
    };
}

aclError aclrtMallocHost(void** pointer, size_t size) {
    STATUS_OF {
        if (posix_memalign(&required(pointer), 64, size)) throw Failure{kRtOutOfMemory, "Out of host memory."};
    };
}

aclError aclrtFreeHost(void* pointer) { STATUS_OF { std::free(pointer); }; }

aclError aclrtGetMemInfo(aclrtMemAttr, size_t* free, size_t* total) {
    STATUS_OF {
        required(total) = settings().memory_bytes;
        required(free) = *total - current_device().used_bytes;
    };
}

aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind kind) {
    STATUS_OF {
        Copy copy(to, room, from, size, kind);
        check_no_race(copy.written, copy.read);
        copy.move_bytes();
    };
}

aclError aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind kind,
                          aclrtStream handle) {
    STATUS_OF {
        Stream& stream = stream_at(handle);
        Copy copy(to, room, from, size, kind);
        copy.move_bytes();
        call.return_us = std::max(now_us(), call.entry_us + settings().launch_us);
        if (copy.source && copy.target) return queue_traffic(call, stream, copy.written, copy.read);
        stream.queue_kernel(call.return_us, settings().fixed_us + size / kHostLinkGbps / 1e3, copy.written,
                            {copy.read});
    };
}

aclError aclrtMemset(void* pointer, size_t room, int32_t byte, size_t size) {
    STATUS_OF { check_no_race(fill(pointer, room, byte, size), {}); };
}

aclError aclrtMemsetAsync(void* pointer, size_t room, int32_t byte, size_t size, aclrtStream handle) {
    STATUS_OF {
        Stream& stream = stream_at(handle);
        call.return_us += settings().launch_us;
        queue_traffic(call, stream, fill(pointer, room, byte, size), {});
    };
}
