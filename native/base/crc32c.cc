#include "base/crc32c.h"

#include <array>

#include "base/cpu.h"

#if defined(TFREEL_X86)
#include <nmmintrin.h>
#define TFREEL_CRC_TARGET TFREEL_TARGET("crc32,sse4.2")
#elif defined(TFREEL_ARM) && defined(__clang__)
#define TFREEL_CRC_TARGET TFREEL_TARGET("crc")
// Before Clang 16, arm_acle.h has these only if the whole file is built for the instructions.
#define TFREEL_CRC_WORD __builtin_arm_crc32cd
#define TFREEL_CRC_BYTE __builtin_arm_crc32cb
#elif defined(TFREEL_ARM)
#include <arm_acle.h>
#define TFREEL_CRC_TARGET TFREEL_TARGET("+crc")
#define TFREEL_CRC_WORD __crc32cd
#define TFREEL_CRC_BYTE __crc32cb
#endif

namespace tfreel {
namespace {

using Table = std::array<uint32_t, 256>;

// Table k holds the effect of a byte that is followed by k zero bytes.
const std::array<Table, 8> kByteTables = [] {
  std::array<Table, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t state = byte;
    for (size_t bit = 0; bit < 64; ++bit) {
      state = (state >> 1) ^ (state & 1 ? 0x82F63B78u : 0);
      if (bit % 8 == 7) tables[bit / 8][byte] = state;
    }
  }
  return tables;
}();

uint32_t update_portable(uint32_t state, const uint8_t* at, size_t size) {
  for (; size >= 8; at += 8, size -= 8) {
    const uint64_t word = load<uint64_t>(at) ^ state;
    state = 0;
    for (size_t k = 0; k < 8; ++k) state ^= kByteTables[7 - k][word >> (8 * k) & 255];
  }
  for (; size; --size) state = (state >> 8) ^ kByteTables[0][(state ^ *at++) & 255];
  return state;
}

#ifdef TFREEL_CRC_TARGET

#ifdef TFREEL_X86
TFREEL_CRC_TARGET inline uint64_t step_word(uint64_t state, const uint8_t* at) {
  return _mm_crc32_u64(state, load<uint64_t>(at));
}
TFREEL_CRC_TARGET inline uint32_t step_byte(uint32_t state, uint8_t byte) {
  return _mm_crc32_u8(state, byte);
}
#else
TFREEL_CRC_TARGET inline uint64_t step_word(uint64_t state, const uint8_t* at) {
  return TFREEL_CRC_WORD(static_cast<uint32_t>(state), load<uint64_t>(at));
}
TFREEL_CRC_TARGET inline uint32_t step_byte(uint32_t state, uint8_t byte) {
  return TFREEL_CRC_BYTE(state, byte);
}
#endif

// Moves a state past `length` zero bytes, which joins the CRCs of neighbouring lanes.
struct Lane {
  explicit Lane(size_t lane_length) : length(lane_length) {
    const std::array<uint8_t, 8> zeros{};
    for (uint32_t bit = 0; bit < 32; ++bit) {
      uint32_t moved = 1u << bit;
      for (size_t done = 0; done < length; done += 8) moved = update_portable(moved, &zeros[0], 8);
      for (uint32_t byte = 0; byte < 256; ++byte) {
        if (byte >> (bit % 8) & 1) tables[bit / 8][byte] ^= moved;
      }
    }
  }

  uint32_t skip(uint64_t state) const {
    return tables[0][state & 255] ^ tables[1][state >> 8 & 255] ^ tables[2][state >> 16 & 255] ^
           tables[3][state >> 24 & 255];
  }

  size_t length;
  std::array<Table, 4> tables{};
};

const Lane kCrcLanes[] = {Lane(1024), Lane(128)};

// The instruction takes three cycles and starts one every cycle, so three lanes run at once.
TFREEL_CRC_TARGET uint32_t update_hardware(uint64_t state, const uint8_t* at, size_t size,
                                           Bytes to_warm) {
  size_t warmed = 0;
  for (const Lane& lane : kCrcLanes) {
    const size_t length = lane.length;
    for (; size >= 3 * length; at += 3 * length, size -= 3 * length) {
      uint64_t second = 0, third = 0;
      for (size_t line = 0; line < length; line += kCacheLine) {
        if (warmed + 3 * kCacheLine <= to_warm.size()) {
          for (int i = 0; i < 3; ++i, warmed += kCacheLine) prefetch(&to_warm[warmed]);
        }
        for (size_t i = 0; i < kCacheLine; i += 8) {
          state = step_word(state, at + line + i);
          second = step_word(second, at + line + length + i);
          third = step_word(third, at + line + 2 * length + i);
        }
      }
      state = lane.skip(lane.skip(state) ^ second) ^ third;
    }
  }
  for (; size >= 8; at += 8, size -= 8) state = step_word(state, at);
  auto narrow = static_cast<uint32_t>(state);
  for (; size; --size) narrow = step_byte(narrow, *at++);
  return narrow;
}

#endif

}  // namespace

uint32_t crc32c(Bytes data, uint32_t previous, [[maybe_unused]] Bytes to_warm) {
#ifdef TFREEL_CRC_TARGET
  if (has_crc_instructions()) return ~update_hardware(~previous, data.data(), data.size(), to_warm);
#endif
  return ~update_portable(~previous, data.data(), data.size());
}

}  // namespace tfreel
