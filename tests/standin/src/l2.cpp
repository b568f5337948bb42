#include "l2.h"

namespace standin {

uint64_t L2::touch(Range range) {
    uint64_t hits = 0;
    while (range.size()) {
        Range part = range;
        auto next = by_end_.upper_bound(range.begin);
        if (next != by_end_.end()) {
            Range resident = *next->second;
            bool hit = resident.begin <= range.begin;
            part.end = std::min(range.end, hit ? resident.end : resident.begin);
            if (hit) {
                hits += part.size();
                remove(next->second, part);
            } else if (next->second == order_.begin() && used_ + part.size() > capacity_ && resident.overlaps(range)) {
                // Each miss evicts the bytes that come next, so all of them miss. Found step by step, a gap of
                // two bytes would take a million turns.
                part.end = std::min(range.end, resident.end);
                remove(next->second, {resident.begin, part.end});
            }
        }
        admit(part);
        range.begin = part.end;
    }
    return hits;
}

void L2::drop(Range range) {
    for (;;) {
        auto next = by_end_.upper_bound(range.begin);
        if (next == by_end_.end() || !next->second->overlaps(range)) return;
        Range resident = *next->second;
        remove(next->second, {std::max(range.begin, resident.begin), std::min(range.end, resident.end)});
    }
}

void L2::admit(Range range) {
    used_ += range.size();
    if (!order_.empty() && order_.back().end == range.begin) {
        by_end_.erase(range.begin);
        order_.back().end = range.end;
    } else {
        order_.push_back(range);
    }
    by_end_[range.end] = std::prev(order_.end());
    while (used_ > capacity_) {
        Range oldest = order_.front();
        remove(order_.begin(), {oldest.begin, oldest.begin + std::min(oldest.size(), used_ - capacity_)});
    }
}

void L2::remove(Order::iterator holder, Range part) {
    used_ -= part.size();
    if (holder->begin < part.begin) by_end_[part.begin] = order_.insert(holder, {holder->begin, part.begin});
    holder->begin = part.end;
    if (!holder->size()) {
        by_end_.erase(holder->end);
        order_.erase(holder);
    }
}

}  // namespace standin
