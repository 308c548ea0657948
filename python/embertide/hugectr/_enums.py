"""HugeCTR's enumerations. They are whole, so that what is unsupported can be refused by name."""

from enum import Enum

Check_t = Enum("Check_t", "Sum Non")
DataReaderType_t = Enum("DataReaderType_t", "Norm Raw Parquet RawAsync")
Distribution_t = Enum("Distribution_t", "Uniform PowerLaw")
PowerLaw_t = Enum("PowerLaw_t", "Long Medium Short Specific")
Optimizer_t = Enum("Optimizer_t", "Adam AdaGrad MomentumSGD Nesterov SGD Ftrl RMSProp")
Update_t = Enum("Update_t", "Local Global LazyGlobal")
TrainPSType_t = Enum("TrainPSType_t", "Staged Cached")
Initializer_t = Enum("Initializer_t", "Default Uniform XavierNorm XavierUniform Zero")
Regularizer_t = Enum("Regularizer_t", "L1 L2")
MetricsType = Enum("MetricsType", "AUC AverageLoss HitRate NDCG SMAPE")
Embedding_t = Enum(
    "Embedding_t",
    "DistributedSlotSparseEmbeddingHash LocalizedSlotSparseEmbeddingHash "
    "LocalizedSlotSparseEmbeddingOneHot HybridSparseEmbedding",
)
Layer_t = Enum(
    "Layer_t",
    "Add BatchNorm BinaryCrossEntropyLoss Cast Concat CrossEntropyLoss Dropout ELU "
    "ElementwiseMultiply FmOrder2 FusedInnerProduct FusedReshapeConcat FusedReshapeConcatGeneral "
    "GRU Gather InnerProduct Interaction LayerNorm MLP MatrixMultiply MultiCross "
    "MultiCrossEntropyLoss MultiHeadAttention PReLU_Dice ReLU ReLUHalf ReduceMean ReduceSum "
    "Reshape Scale Select SequenceMask Sigmoid Slice Softmax Sub WeightMultiply DotProduct",
)
LrPolicy_t = Enum("LrPolicy_t", "fixed")
Activation_t = Enum("Activation_t", "Relu Non")
FcPosition_t = Enum("FcPosition_t", "Non Head Body Tail Isolated")
Alignment_t = Enum("Alignment_t", "Auto Non")
AllReduceAlgo = Enum("AllReduceAlgo", "OneShot NCCL")
CommunicationStrategy = Enum("CommunicationStrategy", "Uniform Hierarchical")
CommunicationType = Enum("CommunicationType", "IB_NVLink_Hier IB_NVLink NVLink_SingleNode")
DeviceLayout = Enum("DeviceLayout", "LocalFirst NodeFirst")
HybridEmbeddingType = Enum("HybridEmbeddingType", "Distributed")
