# The Visual Genome Faster R-CNN (ResNet-101, C4) of MILVLG/bottom-up-attention.pytorch in its "d2"
# mode, for the checkpoint bua-d2-frcn-r101.pth. It has not been run with that checkpoint.
#
# That project changes few of detectron2's defaults, so the values that matter are spelt out here.
# Its heads are Res5ROIHeads plus an attribute classifier, which no box or feature depends on and
# whose tensors are skipped.
VERSION: 2
INPUT:
  FORMAT: BGR
  MIN_SIZE_TEST: 600
  MAX_SIZE_TEST: 1000
MODEL:
  META_ARCHITECTURE: GeneralizedRCNN
  PIXEL_MEAN: [103.530, 116.280, 123.675]
  PIXEL_STD: [1.0, 1.0, 1.0]
  RESNETS:
    DEPTH: 101
    OUT_FEATURES: [res4]
    STRIDE_IN_1X1: true
  RPN:
    PRE_NMS_TOPK_TEST: 6000
    POST_NMS_TOPK_TEST: 1000
  ROI_HEADS:
    NAME: Res5ROIHeads
    NUM_CLASSES: 1600
  ROI_BOX_HEAD:
    POOLER_TYPE: ROIAlignV2
    POOLER_RESOLUTION: 14
    POOLER_SAMPLING_RATIO: 2
