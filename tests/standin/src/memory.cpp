#include "memory.h"

#include <sys/mman.h>

#include <cstring>

#include "report.h"
#include "status.h"

namespace standin {

// In-place launches chain blobs to any depth, so neither evaluation nor destruction recurses.
class Blob {
public:
    ~Blob() {
        while (!inputs.empty()) {
            Contents last = std::move(inputs.back());
            inputs.pop_back();
            for (auto& piece : last) {
                auto blob = std::move(piece.blob);
                if (blob.use_count() > 1) continue;
                for (auto& input : blob->inputs) inputs.push_back(std::move(input));
                blob->inputs.clear();
            }
        }
    }

    uint64_t size = 0;
    bool repeats = false;  // `bytes` is one period of an endless pattern
    std::unique_ptr<uint8_t[]> bytes;
    std::vector<Contents> inputs;
    Computation computation;
};

namespace {

constexpr uint8_t kUnwritten = 0x7b;  // large in every type, so reading it never passes for a result

auto& allocations() {
    static auto& by_end = *new std::map<uint64_t, Allocation>;
    return by_end;
}

void copy_piece(const Piece& piece, uint8_t* to) {
    const Blob& blob = *piece.blob;
    if (!blob.repeats) return void(std::memcpy(to, &blob.bytes[piece.offset], piece.size));
    uint64_t done = std::min(blob.size, piece.size);
    for (uint64_t i = 0; i < done; ++i) to[i] = blob.bytes[(piece.offset + i) % blob.size];
    for (; done < piece.size; done *= 2) std::memcpy(to + done, to, std::min(done, piece.size - done));
}

void copy_ready(const Contents& contents, uint8_t* to) {
    for (const auto& piece : contents) {
        copy_piece(piece, to);
        to += piece.size;
    }
}

void compute(Blob& blob) {
    std::vector<std::unique_ptr<uint8_t[]>> joined;
    std::vector<uint8_t*> inputs;
    for (const auto& input : blob.inputs) {
        if (input.size() == 1 && !input[0].blob->repeats && input[0].offset % 16 == 0) {
            inputs.push_back(&input[0].blob->bytes[input[0].offset]);
            continue;
        }
        uint64_t size = 0;
        for (const auto& piece : input) size += piece.size;
        inputs.push_back(joined.emplace_back(new uint8_t[size]).get());
        copy_ready(input, inputs.back());
    }
    blob.bytes.reset(new uint8_t[blob.size]);
    blob.computation(inputs, blob.bytes.get());
    blob.computation = nullptr;
    blob.inputs.clear();
}

void evaluate(const Contents& contents) {
    std::vector<Blob*> stack;
    auto push_unready = [&](const Contents& pieces) {
        for (const auto& piece : pieces)
            if (!piece.blob->bytes) stack.push_back(piece.blob.get());
    };
    push_unready(contents);
    while (!stack.empty()) {
        Blob* blob = stack.back();
        size_t depth = stack.size();
        for (const auto& input : blob->inputs) push_unready(input);
        if (stack.size() > depth) continue;
        if (!blob->bytes) compute(*blob);
        stack.pop_back();
    }
}

// Makes `address` the start of a piece, unless it is the end of the allocation.
void split(std::map<uint64_t, Piece>& pieces, uint64_t address) {
    auto& [begin, piece] = *std::prev(pieces.upper_bound(address));
    uint64_t head = address - begin;
    if (head == 0 || head == piece.size) return;
    pieces[address] = {piece.blob, piece.offset + head, piece.size - head};
    piece.size = head;
}

}  // namespace

Contents copy_of(const void* host, uint64_t size) {
    auto blob = std::make_shared<Blob>();
    blob->size = size;
    blob->bytes.reset(new uint8_t[size]);
    std::memcpy(blob->bytes.get(), host, size);
    return {{blob, 0, size}};
}

Contents repeated(const void* pattern, uint64_t period, uint64_t size) {
    Contents contents = copy_of(pattern, period);
    contents[0].blob->repeats = true;
    contents[0].size = size;
    return contents;
}

Contents deferred(std::vector<Contents> inputs, uint64_t size, Computation computation) {
    auto blob = std::make_shared<Blob>();
    blob->size = size;
    blob->inputs = std::move(inputs);
    blob->computation = std::move(computation);
    return {{blob, 0, size}};
}

void copy_to_host(const Contents& contents, void* host) {
    evaluate(contents);
    copy_ready(contents, static_cast<uint8_t*>(host));
}

Contents Allocation::read(Range part) const {
    Contents contents;
    for (auto next = std::prev(pieces.upper_bound(part.begin)); part.size(); ++next) {
        const auto& [begin, piece] = *next;
        uint64_t skipped = part.begin - begin, size = std::min(piece.size - skipped, part.size());
        contents.push_back({piece.blob, piece.offset + skipped, size});
        part.begin += size;
    }
    return contents;
}

void Allocation::write(uint64_t address, const Contents& contents) {
    uint64_t end = address;
    for (const auto& piece : contents) end += piece.size;
    split(pieces, address);
    split(pieces, end);
    auto next = pieces.erase(pieces.lower_bound(address), pieces.lower_bound(end));
    for (const auto& piece : contents) {
        pieces.emplace_hint(next, address, piece);
        address += piece.size;
    }
}

Allocation& map_memory(uint64_t size, int device) {
    void* mapped = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) throw Failure{kRtOutOfMemory, "The host has no address space left."};
    uint64_t begin = reinterpret_cast<uint64_t>(mapped);
    Piece unwritten = repeated(&kUnwritten, 1, size)[0];
    return allocations()[begin + size] = {{begin, begin + size}, device, {{begin, unwritten}}};
}

void unmap_memory(const Allocation& allocation) {
    Range range = allocation.range;
    munmap(reinterpret_cast<void*>(range.begin), range.size());
    allocations().erase(range.end);
}

Allocation* find_allocation(Range range) {
    auto next = allocations().upper_bound(range.begin);
    if (next == allocations().end()) return nullptr;
    Range held = next->second.range;
    return held.begin <= range.begin && range.end <= held.end ? &next->second : nullptr;
}

Allocation& require_allocation(Range range, int code, const char* what) {
    if (Allocation* allocation = find_allocation(range)) return *allocation;
    reject(code, "bad_address",
           what + (" of " + std::to_string(range.size())) + " bytes is not inside a live device allocation");
}

}  // namespace standin
