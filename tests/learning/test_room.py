"""The room for facts follows the model's context, and what does not fit is said."""

from tests.support.model import call

ALLERGY = "Allergic to shellfish"


def fill(world, count):
    """The oldest fact is an allergy."""
    texts = [ALLERGY, *(f"Keeps item number {n} on the shelf in the hallway" for n in range(count - 1))]
    for text in texts:
        world.post("/v1/memory", text=text, kind="user")


def notices(world, turn):
    sql = "SELECT data ->> 'text' AS text FROM events WHERE turn_id = %s AND kind = 'notice'"
    return [row["text"] for row in world.agent.sql(sql, turn.turn)]


def test_a_large_context_holds_every_fact_about_the_user(world):
    world.agent.configure(model={"context_window": 200_000})
    fill(world, 100)
    turn = world.turn("Hello")
    assert ALLERGY in world.first.system
    assert world.first.system.count("Keeps item") == 99
    assert "No room" not in world.first.system
    assert notices(world, turn) == []


def test_what_does_not_fit_is_said_to_the_model_and_to_the_user(world):
    world.agent.configure(model={"context_window": 16_000})
    fill(world, 100)
    room = world.get("/v1/memory-room")
    missing = f"{len(room['left_out'])} more facts"
    turn = world.turn("Hello")
    assert world.first.system.count("\n- ") == len(room["shown"]) == 100 - len(room["left_out"])
    assert f"No room for {missing} about the user" in world.first.system
    [notice] = notices(world, turn)
    assert f"{missing} about you (id {room['left_out'][0]}, " in notice
    assert missing in world.agent.cli("memory", "list").stderr
    assert "no room" in world.agent.cli("memory", "add", "Keeps a spare key under the flower pot by the door").stderr
    assert "Tell the user" in world.result(
        "I like figs", call("memory", action="add", target="user", content="Likes figs")
    )


def test_a_recall_and_a_search_say_what_they_leave_out(world):
    world.agent.configure(model={"context_window": 32_000})
    for n in range(12):
        world.post("/v1/memory", text=f"Invoice queue {n}: {'slow ' * 60}")
    world.post("/v1/memory", text=f"Invoice queue history: {'long ' * 3000}")
    found = world.result("Why is the invoice queue slow?", call("memory", action="search", content="invoice"))
    assert "No room for 5 more facts" in world.first.user
    assert "No room for 1 more fact " in found


def test_a_session_that_moves_to_another_context_size_gets_the_facts_that_fit_there(world):
    world.agent.configure(model={"context_window": 200_000})
    fill(world, 100)
    session = world.turn("Hello").session
    world.agent.configure(model={"context_window": 16_000})
    assert "No room" in world.sent("Hello again", session=session)
