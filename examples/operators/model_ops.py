"""The references of model_ops.yaml. Each takes the inputs and values of `arguments`, then the choices."""

import torch


def cat(tensors, dim):
    return torch.cat(tensors, dim)


def embedding(weight, indices):
    return weight.index_select(0, indices)


def paged_attention(query, key, value, lengths, table, heads, scale, layout, kv_heads, block_size, precise):
    def of_sequence(cache, row):
        """As kv_heads x tokens x D."""
        tokens = cache[0][table[row].long()].flatten(0, 1)[: lengths[row]]
        return tokens.unflatten(1, (kv_heads, -1)).transpose(0, 1)

    rows = []
    for row in range(len(lengths)):
        queries = query[row].view(kv_heads, heads // kv_heads, -1)
        weights = (queries @ of_sequence(key, row).mT * scale).softmax(-1)
        rows.append(weights @ of_sequence(value, row))
    return torch.stack(rows).view(query.shape)


def grouped_matmul(x, weight, ends, split_item, group_type, spread):
    parts = x[0].tensor_split(ends[:-1].tolist())
    return [torch.cat([part @ matrix for part, matrix in zip(parts, weight[0], strict=True)])]
