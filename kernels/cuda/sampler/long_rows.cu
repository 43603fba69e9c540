#include <algorithm>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/sampler/row.h"

// Many blocks survey a row, a warp to a segment. Then one block finishes it, and reads only segments that can matter.
namespace replisome::kernels::cuda::sampler {
namespace {

constexpr int kSegmentIds = 256;
constexpr int kSurveyWarps = 8;
constexpr int kFinishWarps = kMostThreads / kWarpLanes;

/// An id, and a ceiling on its score with its noise.
struct Favourite {
  float ceiling;
  int id;

  __device__ Favourite from_lane_across(int distance) const {
    return {__shfl_xor_sync(kAllLanes, ceiling, distance), __shfl_xor_sync(kAllLanes, id, distance)};
  }
  __device__ void merge(const Favourite& other) {
    if (other.ceiling > ceiling) *this = other;
  }
};

struct Survey {
  Extremes extremes;
  Favourite favourite;  // has the highest ceiling, relative to the segment's best logit
  float total;          // of all its ids' probabilities, relative to its top one's
  float best_logit;
};

struct LongRows {
  SampleOp op;
  int id_bits;
  int segments;
  Survey* surveys;  // [rows][segments]
};

/// The survivors' probability, and that of the ids likelier than a winner.
struct Masses {
  double total;
  double likelier;

  __device__ static Masses none() { return {0, 0}; }
  __device__ Masses from_lane_across(int distance) const {
    return {__shfl_xor_sync(kAllLanes, total, distance), __shfl_xor_sync(kAllLanes, likelier, distance)};
  }
  __device__ void merge(const Masses& other) {
    total += other.total;
    likelier += other.likelier;
  }
};

struct FinishShared : Shared {
  Outcome favourites[kWarpLanes];  // by warp
  Masses masses[kWarpLanes];
  Masses softmax[kWarpLanes];
};

/// A segment, among the warp's lanes.
__device__ __forceinline__ Row segment_of(Row row, int segment) {
  row.begin = segment * kSegmentIds + lane_index();
  row.stride = kWarpLanes;
  row.end = min(row.end, (segment + 1) * kSegmentIds);
  return row;
}

/// Draw::score() in fp32. An overflow makes it too high, never too low.
__device__ __forceinline__ float rough_score(float logit, float best, float coldness) {
  return fmaxf(logit - best, -FLT_MAX) * coldness;
}

/// The top_k-th best of the segments' best ids then rules out all but top_k segments.
__device__ __forceinline__ bool top_k_is_small(const Sampling& sampling, int segments) {
  return sampling.top_k > 0 && sampling.top_k <= segments;
}

__global__ void __launch_bounds__(kSurveyWarps* kWarpLanes) survey_segments(const LongRows parameters) {
  const int segment = static_cast<int>(blockIdx.y) * kSurveyWarps + warp_index();
  if (segment >= parameters.segments) return;
  const Sampling sampling = parameters.op.sampling[blockIdx.x];
  const Row row = segment_of(Row::of(parameters.op, blockIdx.x, sampling, parameters.id_bits), segment);

  Survey survey{merge_across_warp(row.extremes())};
  const Extremes& extremes = survey.extremes;
  row.each_id([&](float logit, Rank) { survey.total += expf(logit - extremes.top); });
  survey.total = sum_across(survey.total);
  if (extremes.best != 0) {
    survey.best_logit = row.logit_at(extremes.best);
    survey.favourite = {kMostNoise, id_of(extremes.best, row.id_bits)};
    if (!is_greedy(sampling) && !top_k_is_small(sampling, parameters.segments)) {
      const float coldness = 1 / sampling.temperature;
      survey.favourite.ceiling = -INFINITY;
      row.each_survivor(0, [&](float logit, Rank rank) {
        const int id = id_of(rank, row.id_bits);
        const float noise = noise_ceiling(sampling.seed, sampling.position, id);
        survey.favourite.merge({rough_score(logit, survey.best_logit, coldness) + noise, id});
      });
      survey.favourite = merge_across_warp(survey.favourite);
    }
  }
  if (lane_index() == 0) parameters.surveys[size_t{blockIdx.x} * parameters.segments + segment] = survey;
}

/// A row and its surveys. All of it is for a whole block.
struct SurveyedRow {
  Row row;
  const Survey* surveys;
  int segments;

  template <class Visit>
  __device__ __forceinline__ void each_survey(const Visit& visit) const {
#pragma unroll 1
    for (int index = static_cast<int>(threadIdx.x); index < segments; index += kMostThreads) visit(surveys[index]);
  }

  /// Calls visit(segment) on a warp, for each that has an id from rank `cut` up and for which wanted(survey).
  template <class Wanted, class Visit>
  __device__ __forceinline__ void each_segment(Rank cut, const Wanted& wanted, const Visit& visit) const {
#pragma unroll 1
    for (int first = warp_index(); first < segments; first += kMostThreads) {
      const int own = first + lane_index() * kFinishWarps;
      const bool chosen = own < segments && surveys[own].extremes.best >= cut && wanted(surveys[own]);
      for (unsigned lanes = __ballot_sync(kAllLanes, chosen ? 1 : 0); lanes != 0; lanes &= lanes - 1) {
        visit(segment_of(row, first + (__ffs(static_cast<int>(lanes)) - 1) * kFinishWarps));
      }
    }
  }

  template <class Visit>
  __device__ __forceinline__ void each_segment(Rank cut, const Visit& visit) const {
    each_segment(
        cut, [](const Survey&) { return true; }, visit);
  }

  __device__ __forceinline__ Rank top_k_cut(const Draw& draw, Histogram& histogram) const {
    Rank floor = 0;
    if (top_k_is_small(draw.sampling, segments)) {
      floor = draw.top_k_cut(histogram, [&](const auto& visit) {
        each_survey([&](const Survey& survey) { visit(0.0F, survey.extremes.best); });
      });
    }
    return max(floor, draw.top_k_cut(histogram, [&](const auto& visit) {
      each_segment(floor, [&](const Row& segment) {
        segment.each_id([&](float logit, Rank rank) {
          if (rank >= floor) visit(logit, rank);
        });
      });
    }));
  }

  /// The winner among the ids from rank `cut` up. The best of the favourites rules out most segments.
  __device__ __forceinline__ int winner(const Draw& draw, Rank cut, FinishShared& shared) const {
    Outcome outcome = Outcome::none();
    each_survey([&](const Survey& survey) {
      if (survey.extremes.best < cut) return;
      const Rank favourite = rank_of(__ldg(row.logits + survey.favourite.id), survey.favourite.id, row.id_bits);
      const Rank rank = favourite >= cut ? favourite : survey.extremes.best;
      outcome.merge(draw.outcome(row.logit_at(rank), rank));
    });
    outcome = merge_across_block(outcome, shared.favourites);

    const auto floor = static_cast<float>(outcome.noisy);
    const float coldness = 1 / draw.sampling.temperature;
    const auto contends = [&](float logit, float noise) {
      return rough_score(logit, draw.best_logit, coldness) + noise >= floor;
    };
    each_segment(
        cut, [&](const Survey& survey) { return contends(survey.best_logit, survey.favourite.ceiling); },
        [&](const Row& segment) {
          segment.each_survivor(cut, [&](float logit, Rank rank) {
            if (contends(logit, noise_ceiling(draw.sampling.seed, draw.sampling.position, id_of(rank, row.id_bits)))) {
              outcome.merge(draw.outcome(logit, rank));
            }
          });
        });
    return merge_across_block(outcome, shared.outcomes).winner;
  }

  __device__ __forceinline__ Masses weigh(const Draw& draw, Rank cut, Rank winner, FinishShared& shared) const {
    const float coldness = 1 / draw.sampling.temperature;
    Masses masses = Masses::none();
    each_segment(cut, [&](const Row& segment) {
      float total = 0;
      float likelier = 0;
      segment.each_id([&](float logit, Rank rank) {
        const float weight = expf(rough_score(logit, draw.best_logit, coldness));
        total += rank >= cut ? weight : 0;
        likelier += rank > winner ? weight : 0;
      });
      masses.merge({total, likelier});
    });
    return merge_across_block(masses, shared.masses);
  }

  /// As on the CPU, a winner that top-p does not keep rules out itself and all less likely ids.
  __device__ __forceinline__ int choose(const Draw& draw, Rank best, FinishShared& shared) const {
    Rank cut = draw.min_p_cut();
    if (has_top_k(draw.sampling, row.end)) cut = max(cut, top_k_cut(draw, shared.histogram));
    Rank drawn_from = cut;
    for (bool settled = !has_top_p(draw.sampling);;) {
      const int id = winner(draw, drawn_from, shared);
      const Rank rank = rank_of(__ldg(row.logits + id), id, row.id_bits);
      if (settled || rank == best) return id;
      const Masses masses = weigh(draw, cut, rank, shared);
      if (top_p_is_clear(draw.sampling, masses.likelier, masses.total)) {
        if (masses.likelier < masses.total * draw.sampling.top_p) return id;
        drawn_from = rank + 1;
      } else {
        drawn_from =
            max(cut, draw.top_p_cut(shared.histogram, [&](const auto& visit) { row.each_survivor(cut, visit); }));
        settled = true;
      }
    }
  }
};

__global__ void __launch_bounds__(kMostThreads, 1) finish_long_row(const LongRows parameters) {
  const SampleOp& op = parameters.op;
  auto& shared = shared_memory<FinishShared>();
  const Sampling sampling = op.sampling[blockIdx.x];
  const SurveyedRow surveyed{Row::of(op, blockIdx.x, sampling, parameters.id_bits),
                             parameters.surveys + size_t{blockIdx.x} * parameters.segments, parameters.segments};
  const Row& row = surveyed.row;

  Extremes extremes = Extremes::none();
  surveyed.each_survey([&](const Survey& survey) { extremes.merge(survey.extremes); });
  extremes = merge_across_block(extremes, shared.extremes);
  if (extremes.top == INFINITY || extremes.best == 0) {
    if (threadIdx.x == 0) op.output[blockIdx.x] = {};
    return;
  }
  Masses softmax = Masses::none();
  surveyed.each_survey(
      [&](const Survey& survey) { softmax.total += survey.total * expf(survey.extremes.top - extremes.top); });
  const float log_total = logf(static_cast<float>(merge_across_block(softmax, shared.softmax).total));

  const int token = is_greedy(sampling)
                        ? id_of(extremes.best, row.id_bits)
                        : surveyed.choose({sampling, row.logit_at(extremes.best), row.id_bits}, extremes.best, shared);
  if (threadIdx.x == 0) op.output[blockIdx.x] = {token, __ldg(row.logits + token) - extremes.top - log_total};
}

}  // namespace

void sample_long_rows(const Context& context, const SampleOp& op, int id_bits, Scratch& surveys) {
  const int segments = divide_up(op.vocabulary, kSegmentIds);
  const size_t most_rows = std::max({op.rows, context.options.max_sequences, context.options.max_checked_rows});
  const LongRows parameters{op, id_bits, segments, surveys.at_least<Survey>(most_rows * segments)};
  launch(context, "survey logits", survey_segments, dim3(op.rows, divide_up(segments, kSurveyWarps)),
         kSurveyWarps * kWarpLanes, parameters);
  launch<FinishShared>(context, "sample long rows", finish_long_row, dim3(op.rows), kMostThreads, parameters);
}

}  // namespace replisome::kernels::cuda::sampler
