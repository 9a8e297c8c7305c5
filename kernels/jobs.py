"""What the host hands to the kernels, and the memory that each team works in."""

from .structs import F32, F64, I32, Ptr, Struct

WARP, BLOCK = 32, 256  # the lanes of a team on a card
KINDS = ("linear", "poly", "rbf", "sigmoid", "hybrid")
LINEAR, POLY, RBF, SIGMOID, HYBRID = range(5)
CONVERGED, UNCONVERGED, NOT_FINITE = range(3)
# A problem's stage. One that is paused has left its β and gradient for the general solver.
UNTOUCHED, SOLVED, IN_ROUNDS, PAUSED, PAUSED_ON_PLAIN_PATH = range(5)

DENSE_ROWS = 384  # up to here, choosing a working set costs the general solver more than it saves
MAX_BLOCK_ROWS = 2000  # the largest working set
MAX_NEWTON_ROWS = 2048  # the longest column of a tableau
MAX_PIVOTS = 2560  # and the most columns
MAX_SHARED_ROWS = 512  # the largest tableau that folds share; beyond it, it leaves the L2 cache
ROUND = 128  # the most kernel rows that are computed together
MAX_SET_SIZE = 224  # of a working set on the chip: 200 KB of kernel values
ROWS_PER_TASK = 48  # of a working set, in one tile
MIN_SLOTS = 64  # the fewest rows that a cache must hold
GRANULE = 16  # room for solutions is counted in this many values, so that 32 bits can count it


class Kernel(Struct):
    """A kernel function between the rows of two matrices, which may be the same one."""

    kind: int
    degree: int
    gamma: float
    coef0: float  # for the hybrid kernel, the share of its RBF part
    n_features: int
    rows: F64  # (n_rows, n_features)
    columns: F64  # (n_columns, n_features)
    row_norms: F64  # squared lengths
    column_norms: F64
    noise: float  # the relative rounding error of a squared length
    products: F64  # (n_rows, stride) inner products, used in place of the features if stride > 0
    stride: int
    is_sparse: int  # if so, ``rows`` and ``columns`` hold CSR values, and these say where they lie
    row_starts: I32
    row_features: I32
    column_starts: I32
    column_features: I32


class Columns(Struct):
    """A selection of a kernel's columns, laid out for the lanes."""

    index: I32
    norms: F64
    panels: F64  # (n / WIDTH, n_features, WIDTH)


class Queue(Struct):
    """Teams take tasks in order until none is left or the host sets ``stop``."""

    n_tasks: int
    next: I32
    stop: I32


class GramSpace(Struct):
    columns: Columns
    rows: I32


class GramJob(Struct):
    """A task is one tile of the matrix. Exactly one of the outputs is used."""

    queue: Queue
    spaces: Ptr[GramSpace]
    kernel: Ptr[Kernel]
    n_rows: int
    n_columns: int
    tile_rows: int
    tile_columns: int
    single: int
    upper_only: int  # skip the tiles that lie wholly below the diagonal
    out32: F32
    out64: F64


class Machine(Struct):
    """One binary decision function, and how it was found."""

    support: I32  # the rows with β ≠ 0
    coef: F64  # their β
    n_support: int
    intercept: float
    status: int
    gap: float
    steps: int
    n_bounded: int
    rounds: int
    state: F64  # an anchor's β and gradient


class Problem(Struct):
    """What sets a problem apart from the others of its chain. All chains of a job share these."""

    kernel: int  # these three index the chain's arrays
    class_weights: int
    rung: int
    weights: F64  # by row; zero holds a row out
    cell: int  # the place of its result: fold * n_rungs + rung
    parent: int  # the problem whose solution this one starts from, or −1
    is_anchor: int  # it is the parent of problems other than the next
    smaller_c: int  # the same problem with the next smaller C, or −1


class Chain(Struct):
    """Problems over the same variables: minimise ½βᵀKβ − pᵀβ with Σβ = 0.

    A variable lies in [0, bound] or in [−bound, 0], where the bound is the product of C, its
    side's weight and its row's weight. One team or several take the problems in order.
    """

    n: int
    n_positive: int  # these come first
    room: int  # the padded length of its arrays
    rows: I32  # each variable's row of the kernel; a row may serve several variables
    linear: F64  # p is this, less ε on the positive side and plus ε on the other
    epsilon: float
    kernels: Ptr[Kernel]
    Cs: F64
    positive_weights: F64
    negative_weights: F64
    tol: float
    max_steps: int
    betas: F64  # (n_cells, state_stride), where problems outlast a launch
    gradients: F64
    machines: Ptr[Machine]  # out: (n_cells, n_pairs)
    is_shared: int  # whether several teams may work on it
    progress: I32  # the runs taken, then each problem's stage


class Programme(Struct):
    """The state of a problem, or of a working set of its variables, with a cache of K's rows."""

    n: int
    length: int  # n + 1, padded; the spare place is the intercept's in a tableau
    beta: F64
    lo: F64
    hi: F64
    gradient: F64  # p − K·settled
    settled: F64
    kernel: Ptr[Kernel]
    columns: Columns
    diagonal: F32
    cache: F32  # (n_slots, length)
    capacity: int
    n_slots: int
    n_filled: int
    slot: I32  # by variable; −1 if its row is not cached
    owner: I32  # by slot
    cursor: int  # rows before this one have been computed ahead of need
    wanted: I32
    reserved: I32
    n_missing: int  # of the rows just reserved: those to compute, and those to copy
    missing_rows: I32
    missing_slots: I32
    n_borrowed: int
    borrowed: I32
    listed: I32  # such as the variables that have moved
    round_begin: int  # see ``gradient.py``
    round_end: int
    slice_width: int
    takes_help: int
    board: I32
    members: I32  # a working set's variables, as numbered in the whole
    borrows: int  # the length of the whole's rows, if this copies from those that are cached
    outer_slot: I32
    outer_cache: F32


class Tableau(Struct):
    """See ``newton.py``."""

    count: int
    capacity: int
    scale: float
    on_base: int
    updates: F64  # (capacity, length)
    inverse_pivots: F64
    base: F64  # (n + 1, length)
    base_basic: I32
    base_intercept: float
    basic: I32
    end: F64
    rate: F64
    low: F64
    high: F64
    goal: F64
    pace: F64
    old_beta: F64
    old_gradient: F64


class SolveSpace(Struct):
    whole: Programme
    block: Programme
    tableau: Tableau
    anchor: F64  # β and gradient, in a chain that is not shared
    gradient32: F32
    rise: F32
    fall: F32
    work: float  # a count of the arithmetic done, for choosing between methods
    credit: int  # SMO steps since the last Newton steps, in this problem's earlier working sets
    tol: float  # the whole problem's, which a working set's Newton steps aim for


class SolveJob(Struct):
    """A task is one chain. There may be more teams than work spaces, if they can help."""

    queue: Queue
    spaces: Ptr[SolveSpace]
    n_spaces: int
    helps: int  # whether idle teams stand by to update gradients
    tasks: I32  # indices of chains; a shared one comes several times
    chains: Ptr[Chain]
    problems: Ptr[Problem]
    n_problems: int
    run_length: int  # a team takes this many problems at a time
    n_pairs: int
    plain: int  # follow LIBSVM's own path: a cold start, and SMO alone
    classifies: int  # so that the signs of held-out decisions matter
    n_doubtful: float  # how many of those may be too near zero to trust, at most
    n_nested_folds: int  # how many children of each anchor only hold rows out
    is_proposed: int  # whether the chains' ``betas`` begin as another trainer's solutions
    state_stride: int
    launch_steps: int  # a problem pauses after this many steps, and a team then takes no other
    support: I32  # room for the machines' arrays
    coef: F64
    n_used: I32  # in granules


class Bundle(Struct):
    """The problems of a chain that have one kernel. They share a working set."""

    chain: Ptr[Chain]
    kernel: Ptr[Kernel]
    first: int  # among the chain's problems
    n_members: int
    members: I32  # the working set's variables, the newest last
    member_rows: I32
    rise: F32  # by variable: how much the problems want it to rise, at most zero
    fall: F32


class Round(Struct):
    """See ``rounds.py``. Each bundle that takes part has a slot, and its columns make tiles."""

    solve: SolveJob  # for its problems, and its room for solutions
    bundles: Ptr[Bundle]
    n_bundles: int
    bundle_size: int
    set_size: int
    tile_width: int
    counts: I32  # of the slots and the tiles
    chosen: I32  # by slot: its bundle
    first_tiles: I32  # by slot
    tile_slots: I32
    rows: F64  # (n_tiles, set_size, tile_width): the kernel rows of the working sets
    moves: F64  # (n_tiles, bundle_size, set_size): the changes in β
    changes: F64  # (n_tiles, bundle_size, tile_width): the product of those two


class RowsJob(Struct):
    """A task is some rows of one tile."""

    round: Ptr[Round]
    spaces: Ptr[GramSpace]
    n_spaces: int
    n_parts: int  # the tasks for each tile


class ChipSpace(Struct):
    memory: F64  # on a CPU, in the place of a block's shared memory


class ChipJob(Struct):
    """A task is as many problems of a bundle as a block has room for, one for each warp."""

    round: Ptr[Round]
    spaces: Ptr[ChipSpace]
    n_spaces: int
    n_at_once: int
    n_parts: int  # the tasks for each bundle


class CertifyJob(Struct):
    """A task is one problem."""

    round: Ptr[Round]
    spaces: Ptr[Programme]
    n_spaces: int
    begins: int  # start the problems of all bundles


class ChooseJob(Struct):
    """A task is one bundle."""

    round: Ptr[Round]
    spaces: Ptr[GramSpace]
    n_spaces: int
    begins: int


class Ballot(Struct):
    """Some rows of one fold, which all of a group's models classify."""

    fold: int
    kernel: int  # among the group's
    first: int  # its place in the job's columns
    n_columns: int


class DecideSpace(Struct):
    columns: Columns
    used: I32
    support: I32
    tile: F64  # (n_rows, WIDTH)
    losses: I32  # (n_classes, WIDTH)
    finished: I32  # by class: whether it has fought all its duels


class DecideJob(Struct):
    """A task is one ballot of one group. A group's models share their kernels."""

    queue: Queue
    spaces: Ptr[DecideSpace]
    ballots: Ptr[Ballot]
    n_ballots: int
    kernels: Ptr[Kernel]  # (n_groups, n_kernels)
    n_kernels: int
    n_rows: int  # of a kernel
    columns: I32  # the rows to classify, as columns of a kernel
    n_columns: int
    machines: Ptr[Machine]  # (n_groups, n_folds, n_models, n_pairs): (0, 1), (0, 2), ...
    n_folds: int
    n_models: int
    n_classes: int
    labels: I32  # out: (n_groups, n_models, n_columns)
    keep_values: int
    values: F64  # out, if kept: (n_groups, n_models, n_pairs, n_columns)


class TallyJob(Struct):
    """A task is one model in one fold. See ``tally.py``."""

    n_tasks: int
    n_teams: int
    n_folds: int
    n_models: int  # in a group
    n_classes: int  # zero in a regression
    bounds: I32  # where each fold's columns begin, and then their end
    truth: F64  # by column
    weights: F64
    labels: I32  # as a ``DecideJob`` left them
    values: F64
    machines: Ptr[Machine]  # (n_groups, n_folds + 1, n_models, n_pairs)
    n_pairs: int
    n_sums: int
    sums: F64  # out: (n_groups, n_models, n_folds, n_sums)


# For each job: its module, its function, and the widths of the teams for which PTX is shipped.
RUNNERS: dict[type, tuple[str, str, tuple[int, ...]]] = {
    SolveJob: ("chains", "run_solve", (WARP, BLOCK)),
    GramJob: ("gram", "run_gram", (BLOCK,)),
    DecideJob: ("decide", "run_decide", (WARP,)),
    TallyJob: ("tally", "run_tally", (WARP,)),
    RowsJob: ("rounds", "run_rows", (BLOCK,)),
    ChipJob: ("chip", "run_chip", (WARP,)),
    CertifyJob: ("certify", "run_certify", (WARP, BLOCK)),
    ChooseJob: ("rounds", "run_choose", (BLOCK,)),
}
SHIPPED = [(job, width) for job, (_, _, widths) in RUNNERS.items() for width in widths]
