import pytest

from vidgraph.pipeline.errors import RecipeError
from vidgraph.pipeline.planning.recipe import BUILT_IN, load_recipe


@pytest.mark.parametrize("name", [file.stem for file in BUILT_IN.glob("*.toml")])
def test_every_stage_of_a_built_in_recipe_follows_those_it_needs(name):
    stages = load_recipe(name).stages
    for place, stage in enumerate(stages.values()):
        assert set(stage.upstream) <= set(list(stages)[:place])


def test_only_brings_what_it_needs():
    assert load_recipe(only="tracks").asked == ["frames", "objects", "shots", "check", "tracks"]


def test_one_way_of_sampling_replaces_another(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text("[frames]\ncount = 8\n[appearance]\n", encoding="utf-8-sig")
    stages = load_recipe(file, {"frames.fps": 2, "appearance_vgg.model": "vgg16.tv_in1k"}).stages
    assert list(stages) == ["frames", "appearance", "appearance_vgg"]
    assert (stages["frames"].settings.count, stages["frames"].settings.fps) == (None, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"objects.cout": 3}}, "Did you mean objects.count?"),
        ({"settings": {"object.count": 3}}, "Did you mean objects?"),
        ({"settings": {"precison": "auto"}}, "Did you mean precision?"),
        ({"settings": {"precision": "fp32"}}, "Did you mean float32?"),
        ({"settings": {"frames.count": 0}}, "frames.count = 0"),
        ({"settings": {"frames.count": 3, "frames.fps": 1}}, "frames"),
        ({"only": "traks"}, "Did you mean tracks?"),
        ({"only": "tracks_b"}, "tracks_b"),
        ({"recipe": "defualt"}, "Did you mean default?"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(RecipeError) as error:
        load_recipe(**options)
    assert message in str(error.value)
