# Lay it over refinement.yaml. It adds the pixel moments, on the data set where they help faithful_replay.
run: refinement_mnist
strategies:
  [generative_replay, longer_replay, refined_replay, matched_replay, joint, longer_joint, refined_joint,
   ddpo_distribution, ddpo_classifier, matched_with_moments]
