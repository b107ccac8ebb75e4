from sitesynth.common.datasets.scores import CONFIDENT_SCORE
from sitesynth.evaluation.inference.predictor import Predictor
from sitesynth.headless.pipelines.teacher import Teacher


def build_constant_teacher(detections):
    """Return a teacher that reports `detections` in every image. Normalization leaves their scores unchanged."""
    predictor = Predictor()
    predictor.confident_score = CONFIDENT_SCORE
    predictor.detect = lambda image, image_id: detections
    return Teacher(predictor)
