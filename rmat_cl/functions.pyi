# Written by .ci/write_stubs.py from the ops' declarations. Do not edit.
from rmat_cl.ops.unary import abs as abs
from rmat_cl.ops.unary import acos as acos
from rmat_cl.ops.unary import acosh as acosh
from rmat_cl.ops.arithmetic import add as add
from rmat_cl.ops.arithmetic import addcdiv as addcdiv
from rmat_cl.ops.arithmetic import addcmul as addcmul
from rmat_cl.ops.einsum import addmm as addmm
from rmat_cl.ops.reduce import all as all
from rmat_cl.ops.statistics import allclose as allclose
from rmat_cl.ops.reduce import amax as amax
from rmat_cl.ops.reduce import amin as amin
from rmat_cl.ops.extremes import aminmax as aminmax
from rmat_cl.complex_numbers.algebra import angle as angle
from rmat_cl.ops.reduce import any as any
from rmat_cl.ops.copying import arange as arange
from rmat_cl.ops.extremes import argmax as argmax
from rmat_cl.ops.extremes import argmin as argmin
from rmat_cl.ops.sorting import argsort as argsort
from rmat_cl.ops.unary import asin as asin
from rmat_cl.ops.unary import asinh as asinh
from rmat_cl.ops.unary import atan as atan
from rmat_cl.ops.arithmetic import atan2 as atan2
from rmat_cl.ops.unary import atanh as atanh
from rmat_cl.ops.random import bernoulli as bernoulli
from rmat_cl.ops.comparisons import bitwise_and as bitwise_and
from rmat_cl.ops.comparisons import bitwise_not as bitwise_not
from rmat_cl.ops.comparisons import bitwise_or as bitwise_or
from rmat_cl.ops.comparisons import bitwise_xor as bitwise_xor
from rmat_cl.ops.views import broadcast_tensors as broadcast_tensors
from rmat_cl.ops.views import expand
from rmat_cl.ops.searching import bucketize as bucketize
from rmat_cl.ops.copying import cat as cat
from rmat_cl.ops.statistics import cdist as cdist
from rmat_cl.ops.unary import ceil as ceil
from rmat_cl.ops.views import chunk as chunk
from rmat_cl.ops.elementwise import clamp as clamp
from rmat_cl.ops.elementwise import clamp_max as clamp_max
from rmat_cl.ops.elementwise import clamp_min as clamp_min
from rmat_cl.ops.copying import clone as clone
from rmat_cl.ops.copying import column_stack as column_stack
from rmat_cl.complex_numbers.creation import complex as complex
from rmat_cl.complex_numbers.algebra import conj as conj
from rmat_cl.ops.statistics import corrcoef as corrcoef
from rmat_cl.ops.unary import cos as cos
from rmat_cl.ops.unary import cosh as cosh
from rmat_cl.ops.statistics import cosine_similarity as cosine_similarity
from rmat_cl.ops.statistics import count_nonzero as count_nonzero
from rmat_cl.ops.statistics import cov as cov
from rmat_cl.ops.cumulative import cummax as cummax
from rmat_cl.ops.cumulative import cummin as cummin
from rmat_cl.ops.cumulative import cumprod as cumprod
from rmat_cl.ops.cumulative import cumsum as cumsum
from rmat_cl.ops.derived import derived as derived
from rmat_cl.ops.arranging import diag as diag
from rmat_cl.ops.arranging import diag_embed as diag_embed
from rmat_cl.ops.views import diagonal as diagonal
from rmat_cl.ops.cumulative import diff as diff
from rmat_cl.ops.arithmetic import div as div
from rmat_cl.ops.einsum import dot as dot
from rmat_cl.ops.einsum import einsum as einsum
from rmat_cl.ops.copying import empty as empty
from rmat_cl.ops.copying import empty_like as empty_like
from rmat_cl.ops.comparisons import eq as eq
from rmat_cl.ops.statistics import equal as equal
from rmat_cl.ops.unary import erf as erf
from rmat_cl.ops.unary import erfc as erfc
from rmat_cl.ops.unary import erfinv as erfinv
from rmat_cl.ops.unary import exp as exp
from rmat_cl.ops.unary import exp2 as exp2
from rmat_cl.ops.unary import expm1 as expm1
from rmat_cl.ops.copying import eye as eye
from rmat_cl.ops.views import flatten as flatten
from rmat_cl.ops.arranging import flip as flip
from rmat_cl.ops.unary import floor as floor
from rmat_cl.ops.arithmetic import floor_divide as floor_divide
from rmat_cl.ops.arithmetic import fmod as fmod
from rmat_cl.ops.copying import full as full
from rmat_cl.ops.copying import full_like as full_like
from rmat_cl.ops.gathering import gather as gather
from rmat_cl.ops.comparisons import ge as ge
from rmat_cl.ops.creation import get_default_dtype as get_default_dtype
from rmat_cl.ops.random import get_rng_state as get_rng_state
from rmat_cl.ops.group_norm import group_norm as group_norm
from rmat_cl.ops.comparisons import gt as gt
from rmat_cl.ops.creation import hamming_window as hamming_window
from rmat_cl.ops.creation import hann_window as hann_window
from rmat_cl.ops.copying import hstack as hstack
from rmat_cl.complex_numbers.creation import imag as imag
from rmat_cl.ops.assignment import index_add as index_add
from rmat_cl.ops.assignment import index_copy as index_copy
from rmat_cl.ops.assignment import index_fill as index_fill
from rmat_cl.ops.assignment import index_put as index_put
from rmat_cl.ops.indexing import index_select as index_select
from rmat_cl.complex_numbers.creation import is_complex as is_complex
from rmat_cl.ops.creation import is_floating_point as is_floating_point
from rmat_cl.ops.creation import is_tensor as is_tensor
from rmat_cl.ops.statistics import isclose as isclose
from rmat_cl.ops.comparisons import isfinite as isfinite
from rmat_cl.ops.comparisons import isinf as isinf
from rmat_cl.ops.comparisons import isnan as isnan
from rmat_cl.ops.sorting import kthvalue as kthvalue
from rmat_cl.ops.comparisons import le as le
from rmat_cl.ops.arithmetic import lerp as lerp
from rmat_cl.ops.unary import lgamma as lgamma
from rmat_cl.ops.copying import linspace as linspace
from rmat_cl.ops.unary import log as log
from rmat_cl.ops.unary import log10 as log10
from rmat_cl.ops.unary import log1p as log1p
from rmat_cl.ops.unary import log2 as log2
from rmat_cl.ops.rows import log_softmax as log_softmax
from rmat_cl.ops.arithmetic import logaddexp as logaddexp
from rmat_cl.ops.comparisons import logical_and as logical_and
from rmat_cl.ops.comparisons import logical_not as logical_not
from rmat_cl.ops.comparisons import logical_or as logical_or
from rmat_cl.ops.comparisons import logical_xor as logical_xor
from rmat_cl.ops.unary import logit as logit
from rmat_cl.ops.creation import logspace as logspace
from rmat_cl.ops.statistics import logsumexp as logsumexp
from rmat_cl.ops.comparisons import lt as lt
from rmat_cl.ops.random import manual_seed as manual_seed
from rmat_cl.ops.elementwise import masked_fill as masked_fill
from rmat_cl.ops.indexing import masked_select as masked_select
from rmat_cl.ops.linear import matmul as matmul
from rmat_cl.ops.extremes import max as max
from rmat_cl.ops.arithmetic import maximum as maximum
from rmat_cl.ops.reduce import mean as mean
from rmat_cl.ops.sorting import median as median
from rmat_cl.ops.creation import meshgrid as meshgrid
from rmat_cl.ops.extremes import min as min
from rmat_cl.ops.arithmetic import minimum as minimum
from rmat_cl.ops.searching import mode as mode
from rmat_cl.ops.views import movedim as movedim
from rmat_cl.ops.arithmetic import mul as mul
from rmat_cl.ops.random import multinomial as multinomial
from rmat_cl.ops.elementwise import nan_to_num as nan_to_num
from rmat_cl.ops.statistics import nanmean as nanmean
from rmat_cl.ops.sorting import nanmedian as nanmedian
from rmat_cl.ops.sorting import nanquantile as nanquantile
from rmat_cl.ops.statistics import nansum as nansum
from rmat_cl.ops.views import narrow as narrow
from rmat_cl.ops.comparisons import ne as ne
from rmat_cl.ops.unary import neg as neg
from rmat_cl.ops.indexing import nonzero as nonzero
from rmat_cl.ops.statistics import norm as norm
from rmat_cl.ops.random import normal as normal
from rmat_cl.ops.creation import numel as numel
from rmat_cl.ops.copying import ones as ones
from rmat_cl.ops.copying import ones_like as ones_like
from rmat_cl.ops.einsum import outer as outer
from rmat_cl.ops.statistics import pairwise_distance as pairwise_distance
from rmat_cl.ops.views import permute as permute
from rmat_cl.complex_numbers.algebra import polar as polar
from rmat_cl.ops.arithmetic import pow as pow
from rmat_cl.ops.cumulative import prod as prod
from rmat_cl.ops.sorting import quantile as quantile
from rmat_cl.ops.random import rand as rand
from rmat_cl.ops.random import rand_like as rand_like
from rmat_cl.ops.random import randint as randint
from rmat_cl.ops.random import randint_like as randint_like
from rmat_cl.ops.random import randn as randn
from rmat_cl.ops.random import randn_like as randn_like
from rmat_cl.ops.random import randperm as randperm
from rmat_cl.ops.views import ravel as ravel
from rmat_cl.complex_numbers.creation import real as real
from rmat_cl.ops.unary import reciprocal as reciprocal
from rmat_cl.ops.activations import relu as relu
from rmat_cl.ops.arithmetic import remainder as remainder
from rmat_cl.ops.arranging import repeat_interleave as repeat_interleave
from rmat_cl.ops.views import reshape as reshape
from rmat_cl.ops.arranging import roll as roll
from rmat_cl.ops.unary import round as round
from rmat_cl.ops.unary import rsqrt as rsqrt
from rmat_cl.ops.gathering import scatter as scatter
from rmat_cl.ops.gathering import scatter_add as scatter_add
from rmat_cl.ops.searching import searchsorted as searchsorted
from rmat_cl.ops.views import select as select
from rmat_cl.ops.activations import selu as selu
from rmat_cl.ops.random import set_rng_state as set_rng_state
from rmat_cl.ops.activations import sigmoid as sigmoid
from rmat_cl.ops.unary import sign as sign
from rmat_cl.ops.unary import sin as sin
from rmat_cl.ops.unary import sinc as sinc
from rmat_cl.ops.unary import sinh as sinh
from rmat_cl.ops.rows import softmax as softmax
from rmat_cl.ops.sorting import sort as sort
from rmat_cl.ops.views import split as split
from rmat_cl.ops.unary import sqrt as sqrt
from rmat_cl.ops.unary import square as square
from rmat_cl.ops.views import squeeze as squeeze
from rmat_cl.ops.copying import stack as stack
from rmat_cl.ops.statistics import std as std
from rmat_cl.ops.statistics import std_mean as std_mean
from rmat_cl.ops.arithmetic import sub as sub
from rmat_cl.ops.reduce import sum as sum
from rmat_cl.ops.views import t as t
from rmat_cl.ops.gathering import take_along_dim as take_along_dim
from rmat_cl.ops.unary import tan as tan
from rmat_cl.ops.activations import tanh as tanh
from rmat_cl.ops.views import tensor_split as tensor_split
from rmat_cl.ops.einsum import tensordot as tensordot
from rmat_cl.ops.arranging import tile as tile
from rmat_cl.ops.sorting import topk as topk
from rmat_cl.ops.statistics import trace as trace
from rmat_cl.ops.views import transpose as transpose
from rmat_cl.ops.arranging import tril as tril
from rmat_cl.ops.creation import tril_indices as tril_indices
from rmat_cl.ops.arranging import triu as triu
from rmat_cl.ops.creation import triu_indices as triu_indices
from rmat_cl.ops.unary import trunc as trunc
from rmat_cl.ops.views import unbind as unbind
from rmat_cl.ops.views import unflatten as unflatten
from rmat_cl.ops.searching import unique as unique
from rmat_cl.ops.views import unsqueeze as unsqueeze
from rmat_cl.ops.statistics import var as var
from rmat_cl.ops.statistics import var_mean as var_mean
from rmat_cl.complex_numbers.creation import view_as_complex as view_as_complex
from rmat_cl.complex_numbers.creation import view_as_real as view_as_real
from rmat_cl.ops.copying import vstack as vstack
from rmat_cl.ops.elementwise import where_or_positions
from rmat_cl.ops.arranging import windows as windows
from rmat_cl.ops.arithmetic import xlogy as xlogy
from rmat_cl.ops.copying import zeros as zeros
from rmat_cl.ops.copying import zeros_like as zeros_like

arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
argwhere = nonzero
baddbmm = addmm
bmm = matmul
broadcast_to = expand
clip = clamp
concat = cat
concatenate = cat
divide = div
greater = gt
greater_equal = ge
less = lt
less_equal = le
mm = matmul
moveaxis = movedim
multiply = mul
mv = matmul
not_equal = ne
subtract = sub
swapaxes = transpose
swapdims = transpose
true_divide = div
where = where_or_positions
