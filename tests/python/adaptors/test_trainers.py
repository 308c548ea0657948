"""Lightning and Hugging Face's Trainer, with what requirements-trainers.txt lists."""

import re
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import embertide as et
import embertide.torch as ett

pytestmark = pytest.mark.slow

PAGE = Path(__file__).resolve().parents[3] / "docs" / "how-to" / "trainers.md"
ITEMS = torch.arange(256) * 7 % 50
CLICKS = (ITEMS % 2).float()
click_loss = nn.functional.binary_cross_entropy_with_logits


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")


def test_the_manuals_samples_learn():
    names = {"__name__": "__main__"}
    for code in re.findall(r"^```python\n(.*?)^```$", PAGE.read_text(), re.MULTILINE | re.DOTALL):
        exec(code, names)
    ranker, scorer = names["ranker"], names["trainer"].model
    assert [ett.store_of(each).steps for each in (ranker, scorer)] == [48, 48]
    assert click_loss(ranker(ITEMS), CLICKS) < 0.2
    assert scorer(ITEMS, CLICKS)["loss"] < 0.2


def fitted_by_lightning(module, loader, epochs, checkpoint=None, **options):
    import lightning

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(max_epochs=epochs, accelerator="cpu", **quiet, **options)
    trainer.fit(module, loader, ckpt_path=checkpoint)
    return trainer


@pytest.mark.parametrize("swapped", [(True, True), (True, False), (False, True)])
def test_lightning_resumes_with_or_without_tables_as_the_plain_model_trains(swapped):
    import lightning

    class Ranker(lightning.LightningModule):
        def __init__(self, swap):
            super().__init__()
            torch.manual_seed(0)
            self.swap, self.net = swap, nn.Sequential(nn.Embedding(50, 8), nn.Linear(8, 1))

        def training_step(self, batch):
            return click_loss(self.net(batch[0])[:, 0], batch[1])

        def configure_optimizers(self):
            optimizer = torch.optim.Adagrad(self.parameters(), 0.1)
            if self.swap:
                ett.accelerate(self, optimizer)
            return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.8)]

    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(ITEMS, CLICKS), 32)
    options = {"gradient_clip_val": 0.05, "accumulate_grad_batches": 2}
    plain, first, second = map(Ranker, (False, *swapped))
    fitted_by_lightning(plain, loader, 4, **options)
    fitted_by_lightning(first, loader, 2, **options).save_checkpoint("half.ckpt")
    fitted_by_lightning(second, loader, 4, "half.ckpt", **options)
    assert isinstance(second.net[0], ett.Embedding) == swapped[1]
    assert_close(second.net(ITEMS), plain.net(ITEMS))


def test_lightning_takes_our_layers_and_loader():
    import lightning

    class Ranker(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.items = ett.EmbeddingBag(et.Store().table("item", 1, et.Adagrad(0.5)))

        def training_step(self, batch):
            loss = click_loss(self.items(batch["item"]).flatten(), batch.labels.flatten())
            self.log("loss", loss, on_epoch=True, batch_size=batch.rows)
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

        def train_dataloader(self):
            rows = {"item": ITEMS.numpy(), "click": CLICKS.numpy()}
            loader = ett.Loader(et.Dataset(rows, "click", 32, features=[et.features.Ids("item")]))
            loader.load_state_dict({"epoch": self.current_epoch, "start": 0})
            return loader

    whole, first, second = (Ranker() for _ in range(3))
    assert fitted_by_lightning(whole, None, 4).callback_metrics["loss"] < 0.3
    fitted_by_lightning(first, None, 2).save_checkpoint("half.ckpt")
    fitted_by_lightning(second, None, 4, "half.ckpt")
    assert_close(second.items(ITEMS[:, None]), whole.items(ITEMS[:, None]))


@pytest.mark.parametrize("kind", ["SequenceClassification", "MaskedLM"])
def test_hugging_face_resumes_and_saves_as_with_the_plain_model(kind, caplog):
    import transformers

    architecture = getattr(transformers, f"BertFor{kind}")
    sizes = {"vocab_size": 50, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(**sizes, intermediate_size=8, max_position_embeddings=2)
    tied, ids = kind == "MaskedLM", torch.stack([ITEMS, ITEMS.flip(0)], 1)
    rows = [{"input_ids": each, "labels": each if tied else each[0] % 2} for each in ids]

    def trained(folder, swap, checkpoint=None):
        torch.manual_seed(0)
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=32,
            gradient_accumulation_steps=2,
            optim="sgd",
            learning_rate=0.5,
            save_steps=5,
            disable_tqdm=True,
            use_cpu=True,
        )
        trainer = transformers.Trainer(architecture(config), arguments, train_dataset=rows)
        trainer.create_optimizer()
        if swap:
            ett.accelerate(trainer.model, trainer.optimizer)
        trainer.train(checkpoint)
        trainer.save_model()
        return trainer.model.eval()

    wanted = trained("plain", False)(ids).logits
    trained("first", True)
    model = trained("second", True, "first/checkpoint-5")
    assert isinstance(model.get_input_embeddings(), ett.Embedding) != tied
    assert ("its weight is shared" in caplog.text) == tied
    for each in (model, architecture.from_pretrained("second")):
        assert_close(each(ids).logits, wanted, atol=1e-4, rtol=1e-3)
