// The part of libnnopbase.so that serves torch_npu's own cache of executors, and its arena for descriptors.
#include "executor.h"
#include "settings.h"

using namespace standin;

extern "C" {

bool CanUsePTACache(const char*) { return settings().torch_cache && caches_plans(); }
void InitPTACacheThreadLocal() { torch_call() = {true, torch_call().in_arena}; }
void UnInitPTACacheThreadLocal() { torch_call().keyed = false; }
void SetPTAHashKey(uint64_t hash) { torch_call().hash = hash; }
void AddTensorAddrToCachedList(void* storage) { torch_call().storages.push_back(reinterpret_cast<uint64_t>(storage)); }

void* PTAGetExecCache(uint64_t hash, uint64_t* workspace_size) {
    static const Symbol symbol(__func__);
    void* executor = nullptr;
    Entry{symbol} = [&](Call&) { executor = executor_by_torch_hash(hash, workspace_size); };
    return executor;
}

int InitHugeMemThreadLocal(void*, bool) {
    torch_call().in_arena = true, torch_call().queried = false;
    return 0;
}

void UnInitHugeMemThreadLocal(void*, bool) { torch_call().in_arena = false; }
void ReleaseHugeMem(void*, bool) { torch_call().in_arena = false; }

}  // extern "C"
