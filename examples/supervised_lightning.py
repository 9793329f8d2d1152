"""Train topics that predict a label, under Lightning (pip install lightning)."""

import lightning
import torch
from torch import Tensor, nn

import torchtopic as tt


class Supervised(lightning.LightningModule):
    labels: Tensor

    def __init__(self, topics: tt.TopicModel, labels: Tensor) -> None:
        super().__init__()
        self.topics, self.head = topics, nn.Linear(topics.num_topics, int(labels.max()) + 1)
        self.register_buffer("labels", labels, persistent=False)

    def forward(self, batch: tt.Batch) -> Tensor:
        return self.head(self.topics(batch))

    def training_step(self, batch: tt.Batch) -> Tensor:
        error = nn.functional.cross_entropy(self(batch), self.labels[batch.rows])
        return self.topics.loss(batch) + 20 * error

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.02)


lightning.seed_everything(0)
corpus = tt.datasets.make_corpus(1500, num_topics=4, num_words=500)
labels = torch.from_numpy(corpus.doc_topic).argmax(1)
train, test = corpus[:1200], corpus[1200:]

model = Supervised(tt.STM(4).build(train, prevalence="~ treatment"), labels)
trainer = lightning.Trainer(max_epochs=25, devices=1, barebones=True)
trainer.fit(model, train.loader(200, shuffle=True))

print(model.topics.top_words(5))
predicted = model.head(model.topics.transform(test)).argmax(1).cpu()
print(f"Accuracy on new documents: {(predicted == labels[1200:]).float().mean():.3f}")
