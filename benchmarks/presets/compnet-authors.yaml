# The settings of Kortylewski and Yuille's released code, with cbctool's own additions switched off.
# Their occluder model is fitted on white and noise rectangles, two of the test occluders; here it starts uniform.
extract-features:
  backbone: vgg16
  layer: [pool4, pool5]
learn-vcs:
  concepts: 512
  kappa: 30
fit-em:
  foreground: false
  mixtures: 4
  rho: 0.6
  floor: 0
  smoothing: false
  coherence: 0
  emphasis: false
  contrast: 0
train:
  head: compnet
  hide: 0
