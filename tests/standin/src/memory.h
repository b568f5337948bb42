// Device memory. An address is an unreadable mapping; its contents are pieces of immutable blobs, and a
// blob may be a computation that has not run yet. Writes, fills and copies only move pieces about.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "l2.h"

namespace standin {

class Blob;

struct Piece {
    std::shared_ptr<Blob> blob;
    uint64_t offset, size;
};

// The bytes of a range at one moment. Later writes to the range do not change it.
using Contents = std::vector<Piece>;
using Computation = std::function<void(const std::vector<uint8_t*>& inputs, uint8_t* result)>;

Contents copy_of(const void* host, uint64_t size);
Contents repeated(const void* pattern, uint64_t period, uint64_t size);
Contents deferred(std::vector<Contents> inputs, uint64_t size, Computation computation);

// Runs whatever computations the contents depend on.
void copy_to_host(const Contents& contents, void* host);

struct Allocation {
    Range range;
    int device;
    std::map<uint64_t, Piece> pieces;  // by address; they cover the range

    Contents read(Range part) const;
    void write(uint64_t address, const Contents& contents);
};

Allocation& map_memory(uint64_t size, int device);
void unmap_memory(const Allocation& allocation);

// The allocation that holds all of `range`, or null.
Allocation* find_allocation(Range range);

// The same, but a range outside device memory is a violation that fails the call with `code`.
Allocation& require_allocation(Range range, int code, const char* what);

}  // namespace standin
