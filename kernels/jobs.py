"""What the host hands to the kernels, and the memory that each team works in."""

from .structs import F32, F64, I32, Ptr, Struct

WARP = 32
PAD = WARP  # arrays are padded to the widest team
KINDS = ("linear", "poly", "rbf", "sigmoid")
LINEAR, POLY, RBF, SIGMOID = range(4)
CONVERGED, UNCONVERGED, NOT_FINITE = range(3)

MAX_BLOCK_ROWS = 2000  # the largest working set
MAX_NEWTON_ROWS = 2048  # the longest column of a tableau
MAX_PIVOTS = 2560  # and the most columns
MAX_SHARED_ROWS = 512  # the largest tableau that folds share; beyond it, it leaves the L2 cache
FETCH = 32  # kernel rows computed together
MIN_SLOTS = 2 * FETCH  # the fewest rows that a cache must hold


class Kernel(Struct):
    """A kernel function between the rows of two matrices, which may be the same one."""

    kind: int
    degree: int
    gamma: float
    coef0: float
    n_features: int
    rows: F64  # (n_rows, n_features)
    columns: F64  # (n_columns, n_features)
    row_norms: F64  # squared lengths
    column_norms: F64
    noise: float  # the relative rounding error of a squared length
    products: F64  # (n_rows, stride) inner products, used in place of the features if stride > 0
    stride: int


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
    out32: F32
    out64: F64


class Problem(Struct):
    """Minimise ½βᵀKβ − pᵀβ with Σβ = 0, over the variables of a chain.

    A variable of weight w lies in [0, w·c_positive] or in [−w·c_negative, 0].
    """

    kernel: int  # index into the job's kernels
    weights: F64  # by row; zero holds a row out
    c_positive: float
    c_negative: float
    tol: float
    max_steps: int
    plain: int  # follow LIBSVM's own path: a cold start, and SMO alone
    parent: int  # the problem whose solution this one starts from, or −1 to start cold
    growth: float  # this C over the parent's
    is_anchor: int  # it is the parent of problems other than the next
    state: F64  # where an anchor of a shared chain leaves its β and gradient
    n_folds: int  # how many of its children only hold rows out
    smaller_c: int  # the same problem with the next smaller C, or −1
    support: I32  # out: the rows with β ≠ 0
    coef: F64  # out: their β
    n_support: int
    n_bounded: int
    intercept: float
    gap: float
    steps: int
    status: int


class Chain(Struct):
    """Problems over the same variables, taken in order by one team or several."""

    n: int
    n_positive: int  # these come first
    rows: I32  # each variable's row of the kernel; a row may serve several variables
    linear: F64  # p
    problems: Ptr[Problem]
    n_problems: int
    run_length: int  # a team takes this many problems at a time
    is_shared: int  # whether several teams may work on it
    progress: I32  # the runs taken, then for each problem whether it is solved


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
    listed: I32
    missing_rows: I32
    missing_slots: I32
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
    """A task is one chain."""

    queue: Queue
    spaces: Ptr[SolveSpace]
    kernels: Ptr[Kernel]
    chains: Ptr[Chain]


class Machine(Struct):
    """One binary decision function."""

    support: I32
    coef: F64
    n_support: int
    intercept: float


class Ballot(Struct):
    """Some rows, to be classified by several models that share a kernel."""

    kernel: int
    n_rows: int  # of the kernel
    columns: I32  # the rows to classify, as columns of the kernel
    n_columns: int
    machines: Ptr[Machine]  # (n_models, n_pairs), pairs in the order (0, 1), (0, 2), ...
    n_models: int
    n_classes: int
    stride: int
    labels: I32  # out: (n_models, stride)
    keep_values: int
    values: F64  # out, if kept: (n_models, n_pairs, stride)


class DecideSpace(Struct):
    columns: Columns
    used: I32
    support: I32
    tile: F64  # (n_rows, WIDTH)
    losses: I32  # (n_classes, WIDTH)
    finished: I32  # by class: whether it has fought all its duels


class DecideJob(Struct):
    """A task is one ballot."""

    queue: Queue
    spaces: Ptr[DecideSpace]
    kernels: Ptr[Kernel]
    ballots: Ptr[Ballot]
