// The chip's L2: exact least-recently-used replacement, kept as byte ranges.
#pragma once

#include <cstdint>
#include <list>
#include <map>

namespace standin {

struct Range {
    uint64_t begin = 0, end = 0;

    uint64_t size() const { return end - begin; }
    bool overlaps(Range other) const { return std::max(begin, other.begin) < std::min(end, other.end); }
    bool operator==(Range other) const { return begin == other.begin && end == other.end; }
};

class L2 {
public:
    explicit L2(uint64_t capacity) : capacity_(capacity) {}

    // Passes over the range in address order and returns how many of its bytes were resident.
    uint64_t touch(Range range);
    void drop(Range range);

private:
    using Order = std::list<Range>;  // oldest first; within a range, the lowest address is the oldest

    void admit(Range range);
    void remove(Order::iterator holder, Range part);

    uint64_t capacity_, used_ = 0;
    Order order_;
    std::map<uint64_t, Order::iterator> by_end_;
};

}  // namespace standin
