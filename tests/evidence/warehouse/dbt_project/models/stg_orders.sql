with source as (select * from {{ source('raw', 'orders') }}),

renamed as (
    select order_id, customer, amount as net, placed_at, current_timestamp as loaded_at
    from source
)

select * from renamed
