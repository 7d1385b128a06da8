"""What the names that kernel authors use say about a parameter."""

import re

from kerneldiff.operations import Kind, base

_ARRAY_KINDS = (
    (Kind.OFFSETS, r"cum?_\w*lens\w*|\w*start_loc|offsets|\w*indptr"),
    (Kind.SEGMENTS, r"\w*seg(ment)?_ids?|seq_idx"),
    (Kind.PAGES, r"(block|page)_(tables?|indices)|req_to_tokens"),
    (Kind.STARTS, r"(sequence|kv)_start|starts"),
    (Kind.LENGTHS, r"\w*(lengths|lens)|context_len|sequence_end|ends"),
    (Kind.GROUP_SIZES, r"(group|batch|m)_sizes|tokens_per_expert"),
    (Kind.POSITIONS, r"\w*position(s|_ids)|state_(batch_)?indices"),
    (Kind.PHASES, r"distribution"),
    (Kind.INDICES, r"\w*(indices|_ids|_idxs)"),
    (Kind.MASK, r"where|(\w+_)?(mask|paddings?)"),
    (Kind.LABELS, r"(shift_)?labels?|targets?"),
    (Kind.QUERY, rf"({base.QUERY_NAMES})(_nope|_pe)?|r"),
    (Kind.KEY, rf"({base.KEY_NAMES})(_cache|_pages|_buffer|_pe)?|kk|kv\w*|keys?_values?"),
    (Kind.VALUE, rf"({base.VALUE_NAMES})(_cache|_pages|_buffer)?"),
    (Kind.STATE, rf"{base.STATE_NAMES}|\w+_(initial|state)|dht"),
    (Kind.INPUT_GATE, r"(vec_)?i|i_?gate\w*|input_gate"),
    (Kind.FORGET_GATE, r"(vec_)?f|f_?gate\w*|forget_gate"),
    (Kind.LOG_DECAY, r"g[kv]?|g_(gamma|cumsum)|(log_)?decay|log_(gate|alpha|a|f)"),
    (Kind.STEP, r"dt"),
    (Kind.LOG_PROBABILITIES, r"\w*log_?(p|probs?|probabilities|pred\w*|targets?|q)s?|\w*logps"),
    (Kind.PROBABILITIES, r"\w*prob(s|abilities)|soft_targets"),
    (Kind.LOGITS, r"\w*(logits?|scores)"),
    (Kind.COSINE, r"(\w+_)?cos\w*"),
    (Kind.SINE, r"(\w+_)?sin(_\w+)?"),
    (Kind.POSITIVE, r"(\w+_)?(var|variance|std|rstd|slopes|scales|counts|norms?)"),
    (Kind.BIAS, r"(\w+_)?(bias|sinks?|mean)|softmax_aux"),
    (Kind.FRACTION, r"betas?|(\w+_)?(discounts?|lambda|rho|momentum|fractions?|ratios?)(_\w+)?"),
    (Kind.GAIN, r"w|w_\w+|(\w+_)?weights?|gamma|kernel|rhs|\w+_matrix|\w+_proj(ection)?"),
    (Kind.ACTIVATION, rf"{base.INPUT_NAMES}|[xyz]\d?|residual|gate|pred\w*|lhs|do|dy|dout"),
)

_AXES = (
    ("Q", r"(max_)?n(um)?_?(seqs|sequences|requests|slots)"),
    ("B", r"b|bsz?|batch(_?(size|dims?))?"),
    ("S", r"(max_)?(kv?|keys?)_?(seq_?)?len(gth)?|seq_?len_?kv?"),
    ("T", r"[tlsm]|bt|(q_|query_)?(seq(uence)?)?_?(len(gth)?)?(_?q)?|(\w+_)?(tokens|rows)|time"),
    ("G", r"(n(um)?_?)?(kv_?(num_)?heads?|key_value_heads|groups)|heads_kv|nheads_k"),
    ("H", r"h[qv]?|nh|(n(um)?_?)?(q_|v_|k_|query_|attention_)?heads?(_or_1)?"),
    ("V", r"v|d_?v|dh?hv|v(alue)?_?(head_?)?dim|head_(v_dim|dim_v)"),
    ("K", r"k|d_?k|dh(qk)?|(qk?_?|k_?)?head_?(k_)?(dim|size)(_padded)?|d_head|key_dim"),
    ("N", r"d_?state|(ssm_)?state_(size|dim)"),
    ("C", r"vocab(ulary)?(_size)?|(n(um)?_)?classes|out(put)?_(features|dim|size)"),
    ("P", r"(total_)?n(um)?_(pages|blocks)"),
    ("Z", r"(page|block)_size"),
    ("M", r"(max_)?(pages|blocks)(_per_seq(uence)?)?"),
    ("W", r"d_conv|(conv_|kernel_)?width|kernel_size"),
    ("E", r"(n(um)?_)?(experts|groups_or_shards)"),
    (
        "D",
        r"[dc]|dim|d_(model|inner)|(hidden|embed(ding)?|intermediate|model)(_(size|dim))?"
        r"|(n(um)?_|in_)?(features|chan(nel)?s|cols)|normalized_shape",
    ),
)

BLOCK = re.compile(r"(?!n_|num_|max_|.*(per_|count))(.*(chunk|block|tile).*|b[cdhkmnqtv]v?)")
MESH_AXIS = re.compile(r"(\w*(parallel|mesh|shard|tp|vocab)\w*_)axis(_name)?|axis_name")
AXIS = re.compile(r"axis|dim|axes")
BUFFER = re.compile(r"o|out|dst|dest|result|out(put)?_(buf\w*|tensor)|\w+_out")
LEARNING_RATE = re.compile(r"lr|learning_rate")
RANDOMNESS = re.compile(r"rngs?|(\w+_)?(rng|prng)(_key)?|generator")
SCALAR = re.compile(
    rf"{base.SCALE_NAMES}|{base.EPSILON_NAMES}|{base.SOFT_CAP_NAMES}|temperature|alpha|\w*smoothing"
    r"|\w+_(scale|multiplier|factor|prob|rate|value|threshold|coef\w*)|margin|threshold"
)
FLAG = re.compile(r"(is|use|has|return|output|with|apply|transpose)_\w+|causal|reverse|in_?place")
COUNT = re.compile(r"(n|num|max)_\w+|\w+_(size|dim|index|idx|len)|axis|dim|top_?k|\w*window\w*")
# Settings that tune speed, debugging or randomness. They keep their defaults.
PLUMBING = re.compile(
    r".*(debug|interpret|verbose|dropout|determin|train|seed|warps|stages|vmem|collective|autotun"
    r"|platform|device|mesh|specs|cpu|graph|keepdim|remat|checkpoint|_first).*|name|out|grid|ctx"
)


def snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", name)
    return words.lower().strip("_")


def array_kind(name: str) -> Kind | None:
    return next((kind for kind, pattern in _ARRAY_KINDS if re.fullmatch(pattern, name)), None)


def axis_named(word: str) -> str | None:
    """The operations' letter for a dimension's name."""
    word = word.lower()
    return next((axis for axis, pattern in _AXES if word and re.fullmatch(pattern, word)), None)
