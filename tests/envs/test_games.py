import itertools

import numpy as np
import pettingzoo
import pyspiel
import pytest
import torch
from open_spiel.python import policy as spiel_policy
from pettingzoo.test import api_test
from rlcard.games.limitholdem.utils import compare_hands

from uqrl.envs.games.betting import dealt
from uqrl.envs.games.exploitability import LeducTree
from uqrl.envs.games.faces import GameEnv
from uqrl.envs.games.hands import Hands
from uqrl.envs.games.table import GAMES

CPU = torch.device("cpu")
CARDS = [suit + rank for suit in "SHDC" for rank in "23456789TJQKA"]


def replay(game, states, scripts):
    """Each script has a game's (mover, mask, observation or None, action) and, last, its payoff."""
    going = np.arange(len(scripts))
    for turn in itertools.count():
        movers, masks, seen, actions = zip(*(scripts[g][turn] for g in going), strict=True)
        assert game.mover(states).tolist() == list(movers)
        assert game.legal(states).tolist() == np.array(masks, bool).tolist()
        if seen[0] is not None:
            assert np.array_equal(game.observe(states, game.mover(states)), np.array(seen))
        states, won, over = game.step(states, torch.tensor(actions))
        assert over.tolist() == [len(scripts[g]) == turn + 2 for g in going]
        assert won.tolist() == [
            scripts[g][-1] * end for g, end in zip(going, over.tolist(), strict=True)
        ]
        if not len(going := going[~over.numpy()]):
            return
        states = states[~over]


def pick(random, mask, weights=1):
    odds = np.asarray(mask) * np.asarray(weights, float)
    return int(np.searchsorted(odds.cumsum(), random.random() * odds.sum()))


def test_leduc_replays_open_spiel():
    random, peer, scripts = np.random.default_rng(0), pyspiel.load_game("leduc_poker"), []
    deals = [random.permutation(6)[:3].tolist() for _ in range(3000)]
    for cards in deals:
        state, deck, script = peer.new_initial_state(), iter(cards), []
        while not state.is_terminal():
            if state.is_chance_node():
                state.apply_action(next(deck))
                continue
            action = pick(random, mask := state.legal_actions_mask())
            script.append((state.current_player(), mask, state.information_state_tensor(), action))
            state.apply_action(action)
        scripts.append([*script, state.returns()[0]])
    game = GAMES["leduc"].build(CPU)
    replay(game, game.holding(torch.tensor(deals)), scripts)


def test_connect_four_replays_pettingzoo():
    random, scripts = np.random.default_rng(0), []
    env = pettingzoo.make("aec", "classic/connect_four-v3").unwrapped
    for _ in range(2000):
        env.reset()
        script = []
        while not env.terminations["player_0"]:
            seen = env.observe(env.agent_selection)
            action = pick(random, mask := seen["action_mask"])
            script.append((int(env.agent_selection[-1]), mask, seen["observation"].ravel(), action))
            env.step(action)
        scripts.append([*script, env.rewards["player_0"]])
    assert any(script[-1] == 0 for script in scripts)
    game = GAMES["connect-four"].build(CPU)
    replay(game, game.deal(torch.empty(len(scripts), 0)), scripts)


def test_texas_holdem_replays_pettingzoo():
    random, scripts, deals = np.random.default_rng(0), [], []
    env = pettingzoo.make("aec", "classic/texas_holdem-v4").unwrapped
    env.reset(seed=0)
    for _ in range(2000):
        env.reset()
        inner, order, script = env.env.game, sorted(env.agents, key=env.agent_selection.__ne__), []
        hands = [card for name in order for card in inner.players[int(name[-1])].hand]
        deals.append([CARDS.index(card.get_index()) for card in hands + inner.dealer.deck[:-6:-1]])
        while not env.terminations["player_0"]:
            mask = env.observe(env.agent_selection)["action_mask"]
            action = pick(random, mask, [1, 1, 0.1, 1])
            script.append((order.index(env.agent_selection), mask, None, action))
            env.step(action)
        scripts.append([*script, env.rewards[order[0]]])
    game = GAMES["texas-holdem"].build(CPU)
    replay(game, game.holding(torch.tensor(deals)), scripts)


def test_hands_have_the_textbook_counts():
    fives = torch.from_numpy(np.array([*itertools.combinations(range(52), 4)]))
    bits, hands, counts, distinct = (1 << fives).sum(dim=1), Hands(CPU), 0, set()
    for last in range(4, 52):
        strength = hands.strength(bits[fives[:, 3] < last] | 1 << last)
        counts += (strength >> 26).bincount(minlength=9)
        distinct.update(strength.unique().tolist())
    assert counts.tolist() == [1302540, 1098240, 123552, 54912, 10200, 5108, 3744, 624, 40]
    assert len(distinct) == 7462


def test_seven_cards_from_a_short_deck_rank_as_in_rlcard():
    random, deck = np.random.default_rng(1), [c for c in range(52) if c % 13 in (0, 1, 2, 3, 4, 12)]
    cards = np.array([random.permutation(deck)[:9] for _ in range(1500)])
    ours = GAMES["texas-holdem"].build(CPU).holding(torch.tensor(cards))[:, 1].tolist()
    names = np.array(CARDS)[cards].tolist()
    assert ours == [-np.diff(compare_hands([n[:2] + n[4:], n[2:]]))[0] for n in names]


def test_every_deal_is_as_likely():
    grid = torch.cartesian_prod(*((torch.arange(n) + 0.5) / n for n in (6, 5, 4)))
    assert sorted(map(tuple, dealt(grid, 6).tolist())) == [*itertools.permutations(range(6), 3)]


@pytest.mark.parametrize(
    ("name", "one", "other", "call"),
    [
        ("leduc", [0, 1, 2], [0, 4, 5], 1),
        ("texas-holdem", [0, 1, *range(2, 9)], [0, 1, *range(20, 27)], 0),
    ],
)
def test_no_hidden_card_shows(name, one, other, call):
    game = GAMES[name].build(CPU)
    states = game.step(game.holding(torch.tensor([one, other])), torch.tensor([call] * 2))[0]
    own, theirs = (game.observe(states, torch.tensor([player] * 2)) for player in (0, 1))
    assert torch.equal(*own) and not torch.equal(*theirs)
    assert game.describe(states[0], 0) == game.describe(states[1], 0)


@pytest.mark.parametrize("name", GAMES)
@pytest.mark.filterwarnings("ignore")
def test_a_face_passes_pettingzoos_own_test(name):
    api_test(GameEnv(name), num_cycles=60)


@pytest.mark.parametrize("name", GAMES)
def test_a_step_reads_nothing_back(name):
    game, meta = GAMES[name].build(CPU), torch.device("meta")
    for holder in (game, *(part for part in vars(game).values() if hasattr(part, "__dict__"))):
        vars(holder).update({n: t.to(meta) for n, t in vars(holder).items() if torch.is_tensor(t)})
    game.device = meta
    states = game.deal(torch.empty(5, game.chances, device=meta))
    states = game.step(states, game.legal(states).long().argmax(dim=1))[0]
    assert game.observe(states, game.mover(states)).shape == (5, np.prod(game.shape))


def test_exploitability_is_open_spiels():
    game, peer = GAMES["leduc"].build(CPU), pyspiel.load_game("leduc_poker")
    tree, table = LeducTree(game), spiel_policy.TabularPolicy(peer)
    uniform = game.view_masks.double() / game.view_masks.sum(dim=1, keepdim=True)
    assert tree.exploitability(uniform) == pytest.approx(4.747222 / 2)

    policy = uniform * torch.rand(936, 3, generator=torch.Generator().manual_seed(0)) ** 4
    policy /= policy.sum(dim=1, keepdim=True)
    rows = {
        tuple(view): row for view, row in zip(game.views.tolist(), policy.tolist(), strict=True)
    }
    keyed = {
        state.information_state_string(): [
            (action, rows[tuple(state.information_state_tensor())][action])
            for action in state.legal_actions()
        ]
        for state in table.states
    }
    assert tree.exploitability(policy) == pytest.approx(pyspiel.exploitability(peer, keyed))


def test_a_mixture_reaches_each_view_as_its_members_do_on_average():
    game = GAMES["leduc"].build(CPU)
    members = game.view_masks * torch.rand(3, 936, 3, generator=torch.Generator().manual_seed(0))
    members = members.double() / members.double().sum(dim=2, keepdim=True)
    tree = LeducTree(game)
    mixture = tree.mixture(members)
    assert torch.allclose(tree.reach(mixture[None])[0], tree.reach(members).mean(dim=0))
    assert not torch.allclose(mixture, members.mean(dim=0), atol=0.05)
    # With a jack, player 0 called, was raised, and is to move again.
    opening = game.holding(torch.tensor([[0, 1, 2]]))
    again = game.step(game.step(opening, torch.tensor([1]))[0], torch.tensor([2]))[0]
    assert torch.equal(tree.reach(members)[:, game.view(again)], members[:, game.view(opening), 1])
