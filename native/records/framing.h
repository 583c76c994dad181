// The TFRecord frame: length, its CRC, payload, its CRC.
#pragma once

#include <optional>
#include <vector>

#include "base/bytes.h"

namespace tfreel {

constexpr size_t kHeaderSize = 12;
constexpr size_t kFrameOverhead = 16;
constexpr uint64_t kMaxPayloadSize = (uint64_t{1} << 31) - 1;  // protobuf's own limit

// The payload's length, if `data` starts with a header whose CRC is right.
std::optional<uint64_t> read_header(Bytes data);

// The payload, if `record` is exactly one frame and both of its CRCs are right.
std::optional<Bytes> unframe(Bytes record);

// Writes the header and the trailer around a payload that already stands at `record + 12`.
void seal_frame(uint8_t* record, size_t payload_size);

enum class ScanStop { kNeedMore, kBadHeader, kTooLarge, kBadPayload };

// Appends the end of each record in `data` to `ends`. Without `check_payloads` only headers are
// read, and the last end may lie past the data.
ScanStop scan_frames(Bytes data, bool check_payloads, std::vector<uint64_t>& ends);

// The first position at which a valid header starts.
std::optional<size_t> find_header(Bytes data);

}  // namespace tfreel
