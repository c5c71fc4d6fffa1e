import numpy as np
import torch
import transformers
from torch.overrides import TorchFunctionMode

from support.scenes import moving, scene
from vidgraph.extractors.checking.files import saved_checker
from vidgraph.pipeline.runtime import Runtime
from vidgraph.pipeline.stage import Run
from vidgraph.pipeline.stages.check import CheckSettings, CheckStage

WAITS = {"cpu", "item", "numpy", "tolist", "nonzero", "tensor", "new_tensor", "__array__"}
WAITS |= {"__bool__", "__int__", "__float__", "__index__"}


class NoWaiting(TorchFunctionMode):
    """Refuses the calls that would wait for a GPU."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = function.__name__, keywords or {}
        moves = name == "to" and any(isinstance(each, torch.device) for each in arguments)
        assert name not in WAITS and (not moves or keywords.get("non_blocking")), name
        return function(*arguments, **keywords)


def test_each_box_gets_the_verdict_on_its_thing_without_a_wait_for_the_device(tmp_path):
    classes = saved_checker(CheckSettings().model).config["id2label"]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.ViTConfig(**sizes, num_hidden_layers=1, id2label=classes)
    model = transformers.ViTForImageClassification(config)
    model.classifier.bias.data[list(classes.values()).index("zebra")] = 20  # it sees only zebras
    model.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text("{}")
    stage = CheckStage("check", CheckSettings(model=str(tmp_path)))
    stage.runtime = Runtime({"labels": ["zebra", "dog", "quasar", "object"]}, "cpu")
    paths = [moving([100 * i, 0, 100 * i + 60, 60], [1, 0], 4) for i in range(3)]
    arrays = scene(paths, labels=[0, 1, 2], scores=0.9)
    try:
        stage.setup()
        with NoWaiting():
            frames = list(stage.prepare(torch.zeros((4, 80, 320, 3), dtype=torch.uint8)))
            found = stage.compute(Run(frames, (320, 80), arrays["frames/time"], arrays))
    finally:
        stage.runtime.close()
    who = arrays["who"]
    np.testing.assert_allclose(found["scores"], np.array([1, 0, -1, -1])[who], atol=1e-3)
    assert not found["best_labels"].numpy()[who == 1].any()
