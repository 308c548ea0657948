"""TFRecord files, written and read by TensorFlow."""

import tensorflow as tf


def feature(values):
    values = values if isinstance(values, list) else [] if values is None else [values]
    if not values:
        return tf.train.Feature()
    if isinstance(values[0], float):
        return tf.train.Feature(float_list={"value": values})
    if isinstance(values[0], int):
        return tf.train.Feature(int64_list={"value": values})
    encoded = [each.encode() if isinstance(each, str) else each for each in values]
    return tf.train.Feature(bytes_list={"value": encoded})


def example(row):
    features = {name: feature(value) for name, value in row.items()}
    return tf.train.Example(features={"feature": features}).SerializeToString()


def write_records(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record if isinstance(record, bytes) else example(record))
    return path


def read_records(path, compression=""):
    """Each record's lists of values, by name, with the steps of a feature list joined."""

    def values(each):
        kind = each.WhichOneof("kind")
        return list(getattr(each, kind).value) if kind else []

    rows = []
    for record in tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator():
        message = tf.train.SequenceExample.FromString(record)
        rows.append({name: values(each) for name, each in message.context.feature.items()})
        for name, steps in message.feature_lists.feature_list.items():
            rows[-1][name] = [value for step in steps.feature for value in values(step)]
    return rows
