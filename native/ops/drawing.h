// Draws the parameters of steps for one image.
#pragma once

#include "ops/steps.h"

namespace tfreel {

struct Affine;

// Crops, resizes and flips gather in `plan_`, which becomes one op when anything else follows.
class Drawing {
 public:
  Drawing(int height, int width, Ops& ops, BoxChoice& choice, int crop_grid)
      : grid(crop_grid), plan_(CropPlan::whole(height, width)), ops_(ops), choice_(choice) {}

  void apply(const Step& step, Draws& draws);
  void end_plan();

  // What follows is for effects too.
  int height() const { return plan_.y.size; }
  int width() const { return plan_.x.size; }
  bool allows(double height, double width);
  Op& add(OpKind kind, int height, int width);

  void crop(int top, int left, int height, int width, const Fill& fill = {});
  void resize(const Step& step, double height, double width);
  // It does not fold into an earlier resize.
  void resize_anew(const Step& step, double height, double width);
  void pad(const Step& step, int left, int top, int right, int bottom);
  void flip(bool is_down, bool is_across);
  Op& add_paint(const Step& step, std::initializer_list<double> values);
  Op& add_remap(const Step& step, int height, int width);
  // How much of each box the steps so far have left.
  std::vector<double> shown_shares() const;
  void drop_object(size_t number) { choice_.is_dropped[number] = true; }

  Drawn outcome = Drawn::kOk;
  const int grid;  // crops begin at multiples of this

 private:
  void center_crop(const Step& step);
  void resize_short_side(const Step& step);
  void fit(const Step& step);
  void random_crop(const Step& step, Draws& draws);
  void random_area_crop(const Step& step, Draws& draws);
  void warp(const Step& step, Affine affine);
  void random_affine(const Step& step, Draws& draws);
  void translate(const Step& step, double magnitude);
  void erase(const Step& step, Draws& draws);
  void shuffle(const Step& step, Draws& draws);

  // Each with its number, where it lies after the steps so far.
  std::vector<std::pair<size_t, Box>> remaining_boxes() const;
  void iou_crop(const Step& step, Draws& draws);
  void zoom_out(const Step& step, Draws& draws);
  void scale_by(const Step& step, double factor);
  void scale_jitter(const Step& step, Draws& draws);
  void shortest_size(const Step& step, Draws& draws);
  void sanitize(const Step& step);

  CropPlan plan_;
  bool is_resized_ = false;
  bool keeps_border_ = false;  // Pad's border blends into a later resize, so that cannot fold
  Ops& ops_;
  BoxChoice& choice_;
};

}  // namespace tfreel
