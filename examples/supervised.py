"""Train topics that predict a label, in a plain torch loop."""

import torch
from torch import nn

import torchtopic as tt

torch.manual_seed(0)
corpus = tt.datasets.make_corpus(1500, num_topics=4, num_words=500)
labels = torch.from_numpy(corpus.doc_topic).argmax(1)
train, test = corpus[:1200], corpus[1200:]

topics = tt.ETM(4).build(train)
head = nn.Linear(4, 4, device=topics.device)
optimiser = torch.optim.Adam([*topics.parameters(), *head.parameters()], lr=0.02)
loader = train.loader(200, shuffle=True)
for _ in range(25):
    for batch in loader:
        target = labels[batch.rows].to(topics.device)
        # The topic loss is per document, about 100 tokens, so the label needs weight to be heard.
        loss = topics.loss(batch) + 20 * nn.functional.cross_entropy(head(topics(batch)), target)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

print(topics.top_words(5))
predicted = head(topics.transform(test)).argmax(1).cpu()
print(f"Accuracy on new documents: {(predicted == labels[1200:]).float().mean():.3f}")
