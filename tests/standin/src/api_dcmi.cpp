// libdcmi.so: clock, temperature, power and processes. Each device is chip 0 of the card with its physical id.
#include <unistd.h>

#include "call.h"
#include "device.h"
#include "settings.h"

using namespace standin;

namespace {

constexpr int kDcmiInvalidParam = -8001;
constexpr int kHbmClock = 6, kCurrentCoreClock = 7, kRatedCoreClock = 9;
constexpr int kFirstOtherPid = 5000000;  // above Linux's highest

struct ProcessMemory {
    int pid;
    unsigned long bytes;
};

// DCMI ignores ASCEND_RT_VISIBLE_DEVICES. Null means a device that this process cannot open.
const Device* device_of(int card, int chip) {
    if (card < 0 || card >= settings().devices || chip != 0) throw Failure{kDcmiInvalidParam, "No such device."};
    for (const Device& device : devices())
        if (device.physical == card) return &device;
    return nullptr;
}

unsigned core_mhz(const Device* device) { return device ? device->clock_mhz() : Device(0, 0).clock_mhz(); }

}  // namespace

extern "C" {

int dcmi_init() { STATUS_OF{}; }

int dcmi_get_card_id_device_id_from_logicid(int* card, int* chip, unsigned id) {
    STATUS_OF {
        device_of(id, 0);
        required(card) = id;
        required(chip) = 0;
    };
}

int dcmi_get_device_frequency(int card, int chip, int type, unsigned* mhz) {
    STATUS_OF {
        const Device* device = device_of(card, chip);
        switch (type) {
            case kHbmClock: required(mhz) = 1600; break;
            case kCurrentCoreClock: required(mhz) = core_mhz(device); break;
            case kRatedCoreClock: required(mhz) = settings().busy_mhz; break;
            default: throw Failure{kDcmiInvalidParam, "No such clock."};
        }
    };
}

int dcmi_get_device_temperature(int card, int chip, int* celsius) {
    STATUS_OF {
        device_of(card, chip);
        required(celsius) = settings().temperature_c;
    };
}

int dcmi_get_device_power_info(int card, int chip, int* power) {
    STATUS_OF {
        device_of(card, chip);
        required(power) = 950;
    };
}

// Even cards lie next to core 1 and odd ones next to core 0, an order that no program would guess.
int dcmi_get_affinity_cpu_info_by_device_id(int card, int chip, char* cores, int* length) {
    STATUS_OF {
        device_of(card, chip);
        required(length) = std::sprintf(&required(cores), "%d-%d", 1 - card % 2, 1 - card % 2);
    };
}

// Lists the caller too, once it has opened the device.
int dcmi_get_device_resource_info(int card, int chip, ProcessMemory* processes, int* count) {
    STATUS_OF {
        const Device* device = device_of(card, chip);
        required(processes), required(count) = 0;
        if (device && device->default_stream) processes[(*count)++] = {getpid(), device->used_bytes};
        for (int i = 0; i < settings().other_processes; ++i) processes[(*count)++] = {kFirstOtherPid + i, 1 << 30};
    };
}

}  // extern "C"
