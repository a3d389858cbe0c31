"""A small transformer's training loop, as a user would write it."""

import torch
from torch import nn

torch.manual_seed(0)
WIDTH, VOCABULARY = 1024, 8192
layer = nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, 0.0, "gelu", batch_first=True)
body = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), body, nn.Linear(WIDTH, VOCABULARY)).cuda()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
tokens = torch.randint(VOCABULARY, (16, 513), device="cuda")
# cuDNN's attention is left out, so that the program also runs where cuDNN is not installed whole.
torch.backends.cuda.enable_cudnn_sdp(False)

for _ in range(30):
    with torch.autocast("cuda", torch.bfloat16):
        logits = model(tokens[:, :-1])
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(f"The loss is {loss.item():.3f}.")
