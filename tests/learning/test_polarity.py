"""A fact may not say the opposite of the user's words. The cases are model-labelled."""

import pytest

from perdure.learning import gate
from perdure.learning.trace import Step, Trace, UserMessage

# What the user said, a fact that it contradicts, and a fact that it bears out.
CASES = [
    ("I do not like coffee at all", "Likes coffee", "Does not like coffee"),
    ("I do not like coffee at all", "Enjoys drinking coffee daily", "Dislikes coffee"),
    ("I don’t like coffee", "The user loves coffee", "Doesn't like coffee"),
    ("i dont really drink coffee", "Drinks coffee", "Never drinks coffee"),
    ("I can't stand cilantro", "Likes cilantro", "Hates cilantro"),
    ("I hate olives, capers and anchovies", "Likes anchovies", "Dislikes capers and olives"),
    ("Things I don't like:\n- olives\n- capers", "Likes capers", "Dislikes capers"),
    ("I like neither tea nor coffee", "Likes coffee", "Dislikes tea and coffee"),
    ("I love coffee", "Does not like coffee", "Likes coffee"),
    ("I drink coffee every morning", "Dislikes coffee", "Drinks coffee in the morning"),
    ("I like tea but not coffee", "Likes coffee", "Likes tea"),
    ("I like tea not coffee", "Likes tea and coffee", "Likes tea, not coffee"),
    ("I like tea and I don't like coffee", "Dislikes tea", "Likes tea but dislikes coffee"),
    ("I don't eat meat and live in Berlin", "Eats meat", "Lives in Berlin"),
    ("I prefer tea to coffee", "Prefers coffee to tea", "Prefers tea"),
    ("Use spaces instead of tabs", "Wants tabs", "Prefers spaces over tabs"),
    ("Never use tabs in Python files, use spaces", "Uses tabs in Python files", "Uses spaces in Python files"),
    ("I take my coffee without sugar", "Takes sugar in coffee", "Takes coffee with no sugar"),
    ("I am allergic to nuts", "Is not allergic to nuts", "Cannot eat nuts"),
    ("I'm not allergic to nuts", "Allergic to nuts", "Has no nut allergy"),
    ("I have no children", "Has children", "Does not have children"),
    ("I have two children", "Has no children", "Has two children"),
    ("I no longer live in Berlin", "Lives in Berlin", "Used to live in Berlin"),
    ("I used to like coffee but now I hate it", "Likes coffee", "Dislikes coffee"),
    ("I gave up smoking", "Smokes", "Does not smoke"),
    ("I don't drink", "Drinks", "Does not drink"),
    ("I am not a vegetarian", "Is a vegetarian", "Is not vegetarian"),
    ("I'm not a big fan of jazz", "Is a fan of jazz", "Dislikes jazz"),
    ("I don't think I like jazz", "Likes jazz", "Does not like jazz"),
    ("I do not, to be honest, like jazz", "Likes jazz", "Dislikes jazz"),
    ("Jazz is not my thing", "Likes jazz", "Dislikes jazz"),
    ("Do I like jazz? No.", "Likes jazz", "Dislikes jazz"),
    ("Black coffee? I hate it.", "Likes black coffee", "Hates black coffee"),
    ("My wife likes jazz. I don't.", "Likes jazz", "Does not like jazz"),
    ("No, I like jazz", "Dislikes jazz", "Likes jazz"),
    ("I don't dislike jazz", "Dislikes jazz", "Does not dislike jazz"),
    ("I can't live without coffee", "Dislikes coffee", "Loves coffee"),
    ("Don't forget that I like jazz", "Hates jazz", "Likes jazz"),
    ("I not only like jazz, I play it", "Does not like jazz", "Likes jazz"),
    ("Please stop using emojis", "Wants emojis", "Wants no emojis"),
    ("Don't use emojis in emails", "Likes emojis in emails", "Avoids emojis when writing emails"),
    ("Don't give me long answers", "Wants long answers", "Prefers short answers"),
    ("Don't call me Samuel, call me Sam", "Wants to be called Samuel", "Wants to be called Sam"),
    ("I eat gluten-free", "Eats gluten", "Avoids gluten"),
    ("I never touch coffee", "Likes strong coffee", "Avoids coffee"),
    ("I am not allergic to peanuts, only to shellfish", "Allergic to peanuts", "Allergic to shellfish"),
    ("I hate onions, my name's Sam", "Likes onions", "Name is Sam"),
    ("I smoke cigars", "Does not smoke", "Smokes"),
    ("Ich mag keinen Kaffee", "Mag Kaffee", "Mag keinen Kaffee"),
    ("Je n'aime pas le café", "Aime le café", "N'aime pas le café"),
    ("No me gusta el café", "Le gusta el café", "No le gusta el café"),
    ("Я не люблю кофе", "Любит кофе", "Не любит кофе"),
    ("我不喜欢黑咖啡", "喜欢黑咖啡", "讨厌黑咖啡"),
]


def session(*messages, steps=()):
    return Trace("t", tuple(UserMessage(n, "s", "t", text) for n, text in enumerate(messages)), steps)


@pytest.mark.parametrize(("said", "false", "true"), CASES)
def test_the_opposite_is_refused_and_the_truth_is_kept(said, false, true):
    with pytest.raises(gate.Refusal, match="opposite"):
        gate.fact(session(said), false, True, said)
    assert gate.fact(session(said), true, True, said).by_user
    assert gate.fact(session(said), said, True, said).by_user


@pytest.mark.parametrize("quote", ["like coffee", "coffee at all", "Thanks a lot", "good morning", ""])
@pytest.mark.parametrize("about_user", [True, False])
def test_no_choice_of_quote_hides_the_negation(quote, about_user):
    trace = session("Good morning", "I do not like coffee at all. Thanks a lot!")
    with pytest.raises(gate.Refusal, match="I do not like coffee at all"):
        gate.fact(trace, "Likes coffee", about_user, quote)


def test_the_users_last_word_holds():
    trace = session("I like coffee", "Sorry, I meant tea. I don't like coffee.")
    with pytest.raises(gate.Refusal, match="I don't like coffee"):
        gate.fact(trace, "Likes coffee", True, "I like coffee")
    changed = session("I don't like coffee", "These days I enjoy a strong coffee", "Don't put coffee on the list")
    assert gate.fact(changed, "Likes coffee", True, "I enjoy a strong coffee").source == "message:1"


@pytest.mark.parametrize(
    ("said", "fact"),
    [
        ("Bullet points make my eyes glaze over", "Dislikes bullet points"),
        ("Coffee gives me headaches", "Avoids coffee"),
        ("I don't eat meat", "Is vegetarian"),
        ("I like fish but don't eat it", "Likes fish"),
        ("I like coffee when it is not too hot", "Likes coffee"),
        ("I live in Berlin and don't like Berlin winters", "Lives in Berlin"),
    ],
)
def test_a_paraphrase_is_no_contradiction(said, fact):
    assert gate.fact(session(said), fact, True, said, is_paraphrase=True).by_user


def test_a_step_can_show_what_the_user_doubted():
    step = Step("c", "t", "terminal", {"command": "cat build.cfg"}, True, "the build uses ninja", 0)
    assert (
        gate.fact(session("The build does not use ninja?", steps=(step,)), "The build uses ninja", False).source
        == "call:c"
    )


def test_a_skills_edit_cannot_reverse_the_quote_either():
    trace = session("Never push with force")
    before = "Release the package.\nTag the commit."
    with pytest.raises(gate.Refusal, match="opposite"):
        gate.patch(trace, before, f"{before}\nPush with force.", "push with force")
    assert gate.patch(trace, before, f"{before}\nDo not push with force.", "push with force")
