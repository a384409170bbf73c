module {
  func.func @main(%arg0: !torch.vtensor<[256,256],f32>) -> !torch.vtensor<[256,256],f32> {
    %0 = torch.vtensor.literal(dense<2.500000e+00> : tensor<256x256xf32>) : !torch.vtensor<[256,256],f32>
    %1 = torch.aten.round %0 : !torch.vtensor<[256,256],f32> -> !torch.vtensor<[256,256],f32>
    %2 = torch.aten.mul.Tensor %arg0, %1 : !torch.vtensor<[256,256],f32>, !torch.vtensor<[256,256],f32> -> !torch.vtensor<[256,256],f32>
    %3 = torch.aten.tanh %2 : !torch.vtensor<[256,256],f32> -> !torch.vtensor<[256,256],f32>
    %4 = torch.aten.tanh %2 : !torch.vtensor<[256,256],f32> -> !torch.vtensor<[256,256],f32>
    %5 = torch.aten.mul.Tensor %3, %4 : !torch.vtensor<[256,256],f32>, !torch.vtensor<[256,256],f32> -> !torch.vtensor<[256,256],f32>
    return %5 : !torch.vtensor<[256,256],f32>
  }
}
