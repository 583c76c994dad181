// CRC-32C (Castagnoli), the checksum of TFRecord.
#pragma once

#include "base/bytes.h"

namespace tfreel {

// `previous` is the CRC of the bytes that came before `data`.
// The memory bus is idle meanwhile, so `to_warm` is brought into the cache at no cost.
uint32_t crc32c(Bytes data, uint32_t previous = 0, Bytes to_warm = {});

inline uint32_t mask_crc(uint32_t crc) { return std::rotr(crc, 15) + 0xA282EAD8u; }

}  // namespace tfreel
