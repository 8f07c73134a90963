"""Public names that have no entry and belong to no family. tests/test_catalog_names.py checks that none is missing."""

from ..catalog import leave_out


def _leave_out(reason: str, *, torch: str = "", tensor: str = "", functional: str = "") -> None:
    """Each keyword is a namespace, and holds names separated by white space."""
    for namespace, names in (("torch", torch), ("torch.Tensor", tensor), ("torch.nn.functional", functional)):
        leave_out(reason, *(f"{namespace}.{name}" for name in names.split()))


# Not ops on a tensor's values.
_leave_out(
    "reads or sets a global setting",
    torch="""
        are_deterministic_algorithms_enabled autocast_decrement_nesting autocast_increment_nesting clear_autocast_cache
        compiled_with_cxx11_abi get_autocast_cpu_dtype get_autocast_dtype get_autocast_gpu_dtype get_autocast_ipu_dtype
        get_autocast_xla_dtype get_default_device get_default_dtype get_deterministic_debug_mode get_device_module
        get_float32_matmul_precision get_num_interop_threads get_num_threads init_num_threads
        is_anomaly_check_nan_enabled is_anomaly_enabled is_autocast_cache_enabled is_autocast_cpu_enabled
        is_autocast_enabled is_autocast_ipu_enabled is_autocast_xla_enabled
        is_deterministic_algorithms_warn_only_enabled is_grad_enabled is_inference_mode_enabled is_vulkan_available
        is_warn_always_enabled set_anomaly_enabled set_autocast_cache_enabled set_autocast_cpu_dtype
        set_autocast_cpu_enabled set_autocast_dtype set_autocast_enabled set_autocast_gpu_dtype set_autocast_ipu_dtype
        set_autocast_ipu_enabled set_autocast_xla_dtype set_autocast_xla_enabled set_default_device set_default_dtype
        set_default_tensor_type set_deterministic_debug_mode set_float32_matmul_precision set_flush_denormal
        set_num_interop_threads set_num_threads set_printoptions set_warn_always use_deterministic_algorithms
    """,
)
_leave_out(
    "reads or sets the state of the random number generator",
    torch="get_rng_state initial_seed manual_seed seed set_rng_state thread_safe_generator",
)
_leave_out(
    "describes a tensor without reading its values",
    torch="""
        cudnn_is_acceptable get_device is_complex is_conj is_distributed is_floating_point is_inference is_neg
        is_same_size is_signed is_storage is_tensor numel typename
    """,
    tensor="""
        const_data_ptr data_ptr dense_dim device dim dim_order dtype element_size get_device is_coalesced is_complex
        is_conj is_contiguous is_cpu is_cuda is_distributed is_floating_point is_inference is_ipu is_maia is_meta
        is_mkldnn is_mps is_mtia is_neg is_nested is_pinned is_quantized is_same_size is_set_to is_shared is_signed
        is_sparse is_sparse_csr is_vulkan is_xla is_xpu itemsize layout name nbytes ndim ndimension nelement numel shape
        size sparse_dim storage_offset storage_type stride
    """,
)
_leave_out("gives a dtype or compares two, and reads no values", torch="can_cast promote_types result_type")
_leave_out(
    "part of autograd's interface, not an op",
    tensor="""
        backward data grad grad_dtype grad_fn is_leaf output_nr register_hook register_post_accumulate_grad_hook
        requires_grad requires_grad_ retain_grad retains_grad
    """,
)
_leave_out(
    "moves or exposes a tensor's memory, and computes nothing",
    tensor="as_subclass cpu cuda ipu mtia pin_memory record_stream share_memory_ storage untyped_storage xpu",
)
_leave_out(
    "exchanges data with a file, a buffer or another library, which a case cannot describe",
    torch="from_dlpack from_file from_numpy frombuffer load save to_dlpack",
    tensor="numpy",
)
_leave_out("a hook that load_state_dict calls, for subclasses to override", tensor="module_load")
_leave_out("takes a Python callable", torch="compile cond vmap while_loop", tensor="map2_")
_leave_out("takes the first-class dims of functorch.dim, which a case cannot describe", tensor="index")
_leave_out(
    "works on symbolic sizes, not on tensors",
    torch="""
        sym_constrain_range sym_constrain_range_for_size sym_float sym_fresh_size sym_int sym_ite sym_max sym_min
        sym_not sym_sqrt sym_sum
    """,
)
_leave_out(
    "part of TorchScript, not an op",
    torch="""
        fork import_ir_module import_ir_module_from_buffer merge_type_from_type_comment parse_ir parse_schema
        parse_type_comment unify_type_list wait
    """,
)
_leave_out(
    "a Python helper that the namespace exposes, not an op",
    torch="""
        classproperty get_file_path prepare_multiprocessing_environment
        profiler_allow_cudagraph_cupti_lazy_reinit_cuda12
    """,
    functional="""
        assert_int_or_pair boolean_dispatch handle_torch_function has_torch_function has_torch_function_unary
        has_torch_function_variadic
    """,
)

# Ops on tensors that a case cannot hold, or that have no CPU to be compared with.
_leave_out(
    "takes or gives quantized tensors, or their packed weights",
    torch="""
        dequantize empty_quantized fbgemm_linear_fp16_weight fbgemm_linear_fp16_weight_fp32_activation
        fbgemm_linear_int8_weight fbgemm_linear_int8_weight_fp32_activation fbgemm_linear_quantize_weight
        fbgemm_pack_gemm_matrix_fp16 fbgemm_pack_quantized_matrix int_repr q_per_channel_axis q_per_channel_scales
        q_per_channel_zero_points q_scale q_zero_point quantize_per_channel quantize_per_tensor
        quantize_per_tensor_dynamic quantized_batch_norm quantized_gru quantized_gru_cell quantized_lstm
        quantized_lstm_cell quantized_rnn_relu_cell quantized_rnn_tanh_cell
    """,
    tensor="""
        dequantize int_repr q_per_channel_axis q_per_channel_scales q_per_channel_zero_points q_scale q_zero_point
        qscheme
    """,
)
_leave_out("takes or gives MKL-DNN or nested tensors", tensor="to_mkldnn to_padded_tensor")
_leave_out("takes 8-bit or 4-bit floats, which a case cannot hold", functional="scaled_grouped_mm scaled_mm")
_leave_out("documented only for CUDA devices", functional="grouped_mm")

# Ops that promise nothing.
_leave_out(
    "an undocumented entry to one backend's kernel, which the general op reaches on that backend",
    torch="cudnn_batch_norm miopen_batch_norm miopen_ctc_loss miopen_rnn mkldnn_linear_backward_weights mkldnn_rnn_layer",
)
_leave_out(
    "undocumented, and reached through the recurrent modules",
    torch="gru gru_cell lstm lstm_cell rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell",
)
_leave_out(
    "undocumented, and reached through the embedding functions of torch.nn.functional",
    torch="embedding embedding_bag embedding_renorm_",
)
_leave_out(
    "an undocumented low-level op",
    torch="""
        batch_norm_update_stats choose_qparams_optimized frobenius_norm fused_moving_avg_obs_fake_quant native_norm
        norm_except_dim nuclear_norm resize_as_sparse_ slice_inverse
    """,
    tensor="resize_as_sparse_ slice_inverse",
)
_leave_out("an undocumented old name of a sparse product", torch="dsmm hsmm saddmm spmm")
_leave_out("an undocumented old form of a method that has an entry", tensor="new resize resize_as")
_leave_out("removed: it only raises an error or warns", tensor="eig lstsq reinforce solve symeig volatile")

# Spellings that no property calls.
_leave_out("the undocumented function form of the method of that name, which has an entry", torch="resize_as_ zero_")
_leave_out(
    "the method form of the function of that name, which has an entry",
    tensor="smm sspaddmm",
)
