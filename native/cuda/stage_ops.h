// Turns a view's ops into passes.
#pragma once

#include "cuda/staged_row.h"
#include "pipeline/augmenter.h"

namespace tfreel::cuda {

// `source` is filled below kDecodedLevel.
void stage_tile(const Surface& source, int channels, const CropPlan& plan, const Surface& canvas,
                const Rectangle& area, StagedRow& row);
// `source` is filled at kDecodedLevel, or below.
void stage_view(const Surface& source, int channels, const View& view, size_t output,
                StagedRow& row);

}  // namespace tfreel::cuda
